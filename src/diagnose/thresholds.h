/* thresholds.h: the numbers that verdicts and findings depend on, each with its reason.
 *
 * A rule compares two measurements with one of the shares, or with a half, which only asks which part is the larger. */
#ifndef CAULK_THRESHOLDS_H
#define CAULK_THRESHOLDS_H

#define REACHES(part, share, whole) ((double)(part) >= (share) * (double)(whole))
#define EXCEEDS(part, share, whole) ((double)(part) > (share) * (double)(whole))

#define NEARLY_ALL 0.9          /* what is left is rounding and bookkeeping */
#define MOST 0.75               /* what is left would not change the advice */
#define MAIN_SHARE (1 / 3.0)    /* one of the main parts: what a pattern must cost that sound programs have too */
#define LARGE_SHARE 0.25        /* enough to be the explanation, where a census sees only a part */
#define CLEAR_SHARE 0.2         /* of a peak, a device or a heap: worth a word, though nothing is at fault */
#define GARBAGE_SHARE (1 / 6.0) /* the least that a census sees of the garbage that the heaps show */
#define FAIR_SHARE 0.125        /* of a holder: more than shells, rounding and bookkeeping add up to */
#define NOTABLE_SHARE 0.1       /* of a peak or of a run's time: a user would notice it */
#define SMALL_SHARE 0.05        /* less is not worth a change of code */
#define TINY_SHARE 0.02         /* less is not worth a line of the report */
#define EXACT_NOISE 0.001       /* of a holder's size: a count or a label that gains a digit */
#define UNSEEN_SHARE 0.6        /* of a node's or a tensor's own size: the small blocks that it points to */
#define PAGE_ROUNDING 0.033     /* malloc rounds a block of 128 kB or more up to whole pages, which no census counts */
#define LASTING_LIFE 0.6 /* of the time that its kind ran: a process that lived less is replaced, as each epoch */
#define AT_LIMIT 0.93    /* of a memory limit: the last reading before a kill is a little below it */

/* The judge of trends. A pace is the slope of a climb's second half over that of its first. */
#define CONFIDENCE_Z 1.96 /* a slope's interval is the usual one of 95% */
#define STEADY_PACE 0.55  /* a square root stays above this, and a cache that is three quarters full does not */
#define RESTING_PACE 0.2  /* below this, a cache is 97% full */
#define OVERDUE 1.5       /* what is this many times as late or as large as the last is not of its kind */

enum {
    STRETCHES = 8,          /* of a total's floor, so that three gains take under half of a run */
    LEAST_GAINS = 3,        /* two can be a warm-up and one late event */
    SURE_GAINS = 4,         /* for a waste, for stairs or for a driver's figure, which no other total confirms */
    MANY_GAINS = 8,         /* enough to show a change of pace, or a habit */
    PAUSES_TO_REST = 3,     /* a climb is over after this many times its longest pause */
    PERIODS_TO_OUTLAST = 2, /* and is no tooth once it has lasted this many times the longest that was released */
    ENOUGH_READINGS = 6,    /* of the heaps, for them alone to refute a holder's growth: two in each third */

    /* Steps. */
    WARM_UP_STEPS = 3,          /* they make gradients, optimizer state and caches, and say nothing of the rest */
    STEPS_FOR_A_VERDICT = 8,    /* the warm-up, and then enough censuses for three gains */
    STEPS_ADVISED = 20,         /* enough for every rule */
    STEPS_FOR_ANY_EPOCH = 2000, /* without an outer loop, what has grown for this long is not emptied each epoch */
    MOST_ACCUMULATED = 64,      /* more backward passes without the optimizer's step are no accumulation */
    TURNS_TO_SETTLE = 40,       /* of filling and emptying, after which malloc's heap has room for the holes */

    /* Bytes a step. LEAST_NATIVE_RATE is in trace/records.h, because capture needs it too. */
    LEAST_STRUCTURAL_RATE = 256, /* one autograd node: history that nothing uses is wrong at any rate */
    LEAST_LEAK_RATE = 700,       /* one small tensor with its shells: less is a log */
    LEAST_LOOSE_RATE = 16000,    /* 400 Python numbers, as in a history of metrics; malloc's holes creep as fast */

    /* Bytes. */
    SHELL_BYTES = 512,             /* a tensor's own objects; also what a device rounds a block up to */
    LEAST_HOLDER_BYTES = 2000,     /* capture folds a library's smaller groups into their parents */
    LEAST_LEAK_BYTES = 16000,      /* that a holder has gained: Python's own tables grow by less */
    LEAST_NOTE_BYTES = 100000,     /* less is not worth a note */
    THREAD_BYTES = 100000,         /* that a thread takes from malloc once it has run an operator */
    MOST_THREAD_BYTES = 20000000,  /* and with the buffers that MKL and oneDNN keep for it */
    LEAST_RISE_BYTES = 400000,     /* of a total, which is noisier than a holder's count; or of a bounded rise */
    NOTABLE_BYTES = 1000000,       /* one of Python's arenas, or half of a driver's page: totals move by that unasked */
    MAPPING_NOISE_BYTES = 1500000, /* a new arena of Python's is mapped whole, and so is a table of caulk's */
    PROCESS_NOISE_BYTES = 2000000, /* a huge page, by which a process's size can move at any time */
    LARGE_BYTES = 4000000,         /* two of those: for a rise that has no holder or caller to name */
    LEAST_WASTE_BYTES = 8000000,   /* that stand still. Also what a parent's own writes leave its child as copies. */
    BULK_BYTES = 16000000,         /* a batch of kernels that load on first use; a data set that a view may rest on */
    LEAST_HOLES_BYTES = 24000000,  /* near malloc's largest block that is not mapped on its own, which is one hole */
    SLACK_BYTES = 32000000,        /* free in a few of the allocator's segments, as it always is */
    CHILD_LEAK_BYTES = 48000000,   /* more than a process of unknown kind takes to warm up */
    DEVICE_CACHE_BYTES = 64000000, /* three of the allocator's 20 MiB segments */
    HUGE_BYTES = 96000000,         /* worth telling, even with no culprit or no lasting growth */
    CONTEXT_BYTES = 1000000000,    /* a CUDA context with cuBLAS and cuDNN loaded stays under this */

    /* Counts. */
    HANDLES_IN_DOUBT = 8, /* a loader's workers open a few each */
    HANDLES_LEAKED = 40,  /* a pool may start up to 32 threads */
    MANY_ITEMS = 8,       /* in one holder: more than a record has fields */
    DATA_SET_ITEMS = 100, /* more than a table of settings has */
    FEWEST_BLOCKS = 4,    /* of a model, for checkpointing them to save much */
    MOST_BATCH = 1000000, /* a larger number is no batch size */
    LOOP_BODY_LINES = 60, /* of source: about the longest loop body */

    /* Seconds, for processes that have no steps. */
    SECONDS_TO_WARM_UP = 30, /* importing PyTorch from a slow disk */
    SECONDS_TO_EXIT = 1,     /* in which a process gives its memory back; also the shortest life that is judged */
};

#endif
