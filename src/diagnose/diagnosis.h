/* diagnosis.h: what caulk concludes from the traces of one run. It is a pure function of those traces. */
#ifndef CAULK_DIAGNOSIS_H
#define CAULK_DIAGNOSIS_H

#include "diagnose/handles.h"
#include "diagnose/memory.h"
#include "diagnose/naming.h"
#include "diagnose/peak.h"
#include "diagnose/settings.h"
#include "diagnose/simulation.h"
#include "diagnose/thresholds.h"
#include "diagnose/wording/catalogue.h"
#include "trace/reader.h"

enum { MAX_HOLDERS = 6, MAX_DETAILS = 7, CHART_WIDTH = 16 };

/* `file` is NULL where there is no location. */
struct location {
    const char *file; /* relative to the run's folder where it lies inside that */
    uint64_t line;
    const char *function;
    const char *code;      /* that line without its indentation, or "" */
    const char *statement; /* the same with its continuation lines, and without comments */
};

static inline const char *location_name(struct arena *arena, const struct location *at)
{
    return line_name(arena, at->file, at->line);
}

/* A line of an installed package. `at.file` is NULL where there is none. */
struct library_line {
    struct location at;
    const char *package, *version; /* the version may be empty */
    const char *name;              /* the file's, from the folder that the package is installed in */
};

/* One labelled line of a finding's explanation. */
struct fact {
    const char *label, *text;
};

struct finding {
    enum severity severity;
    enum cause cause;
    const char *device;
    struct message what, remedy; /* without a remedy, the usual fix for `what` applies */
    const struct message *details[MAX_DETAILS];
    size_t detail_count;
    uint64_t bytes, step; /* what it held, and at which step if that is known */
    double bytes_per_step;
    const char *holders[MAX_HOLDERS];
    const char *way_to_self; /* what `self` stands for in a holder, or NULL. An accepted finding may name that too. */
    size_t holder_count, more_holders; /* more: how many others the same line fills */
    struct location kept_at, allocated_at;
    struct library_line kept_in; /* where kept_at only calls a package, and that keeps the memory */
    const char *reach, *release; /* code by which the user can name the holder, and have it emptied; or NULL */
    bool is_in_library_call;     /* the holder is a container in a variable of a library's running function */
    bool line_is_inferred;       /* from the source, because the line was not seen to run */
    struct process process;      /* where several have the finding, the one that it costs the most */
    uint64_t process_count;
    struct message who; /* which have it; none in a job of one process */

    bool is_structural; /* wrong however long the run is: history that nothing uses, a pinned storage */
    bool ended_the_run, is_always_shown;
    bool is_suspect;       /* a note, which would be a leak if the run had gone on like this */
    bool ends_with_worker; /* it would be a leak, but its worker is replaced in time */
    bool is_beyond_ledger; /* its bytes are not among those in use, which the chart shows */
    const char *memory;    /* the name of the kind that a leak fills */
    bool is_pressing;      /* that kind is the nearest to its limit */
    struct handles handles;
    uint64_t saving; /* of activations, where the fix frees some but not all of `bytes`; else 0 */

    /* Made from the messages, by wording.h. All but the title, which stands alone, may be NULL. */
    const char *title, *remark, *fix, *fix_reason, *processes; /* remark: about the keeping line */
    struct fact facts[MAX_DETAILS + 1];
    size_t fact_count;

    /* Set afterwards, by src/gate. */
    bool is_accepted;       /* on purpose, by a comment or in pyproject.toml */
    const char *acceptance; /* by what, or why an attempt does not apply; may be NULL */
    const char *folder;     /* that relative files start from; may be NULL */
};

/* The message whose row has the finding's fix. */
static inline const struct message *finding_remedy(const struct finding *finding)
{
    return finding->remedy.kind ? &finding->remedy : &finding->what;
}

/* The line that a finding is about: the one that keeps the memory, or failing that the one that allocates it. */
static inline const struct location *finding_place(const struct finding *finding)
{
    return finding->kept_at.file ? &finding->kept_at : &finding->allocated_at;
}

/* Over a process's whole life, and not only its steps. Set afterwards, by src/gate. */
struct highest {
    uint64_t in_use, tensors;
    bool has_heaps;     /* else `in_use` is only the tensors */
    bool starts_late;   /* the record does, as a snapshot's often will */
    uint64_t by_kernel; /* what was in use at the kernel's high-water mark, about; 0 if that shows nothing more */
};

struct growth {
    double bytes_per_step, unexplained_per_step, resident_per_step;
    double resident_slope;                      /* bytes a step, whatever the verdict */
    uint64_t private_bytes, proportional_bytes; /* 0 in a job of one process */
    uint64_t first_in_use, last_in_use, peak_in_use, resident;
    uint64_t chart[CHART_WIDTH]; /* the floor of the bytes in use, over the steps */
    size_t chart_count;
    uint64_t filled, limit; /* of the leading kind of memory, as in struct memory */
    double others_per_step; /* that other processes add to it */
    double seconds_per_step;
    double requests_per_step; /* 0 unless it is a server at work */
    struct highest highest;
};

/* One accelerator's memory, as its allocator and its driver see it. A figure is 0 where it is unknown. */
struct device_memory {
    const char *name;
    uint64_t pid;
    uint64_t allocated, reserved, peak_allocated, peak_reserved;
    uint64_t driver_process, driver_used, driver_total;
    bool is_unreported; /* its allocator says nothing, so `allocated` comes from censuses */
    bool is_counted;    /* or, in that case, from the allocator's counters */
    uint64_t failures, pinned_host;
    uint64_t number, card, room; /* as in struct rec_device */
    uint64_t recoveries;         /* errors that the program caught, and went on */
};

/* Other processes, as they were measured from outside. */
struct surveys {
    const struct reading *at;
    size_t count;
    uint64_t start_us;
};

struct diagnosis {
    enum verdict verdict;
    struct message why;   /* the verdict is inconclusive */
    const char *reason;   /* the same in words, or NULL */
    bool has_doubt;       /* that reason is a rise, and not a lack of steps */
    bool is_replaced;     /* a worker, or an attempt that failed, that another takes the place of */
    bool counts_writes;   /* as in struct rec_process */
    bool is_alive_late;   /* in the run of the process that the headline is about */
    bool ends_in_failure; /* the last that it did was to run out of memory, but it exited as if all were well */
    enum ending ended;
    uint64_t signal;
    const char *exception;
    const char *program;   /* as it was given to `caulk run`, quoted for a shell; NULL in any other report */
    uint64_t steps, clock; /* a report that is read back knows only the clock's unit */
    const char *step_unit;
    const char *command, *python, *torch; /* of one process: its arguments, and versions. NULL or "" if unknown. */
    struct growth growth;
    struct memories memories;
    struct peak peak;
    struct settings settings;
    enum activity activity;       /* at that peak */
    bool is_before_training;      /* for an evaluation, such as Lightning's sanity check */
    uint64_t pass;                /* and in which of its step's passes, where gradients accumulate; else 0 */
    struct process process;       /* the one that `steps` and `growth` describe */
    VEC(struct finding) findings; /* the costliest first */
    VEC(const char *) blind_spots;
    VEC(struct device_memory) devices;
    struct surveys surveys;                      /* of a whole run: the launcher's */
    const struct simulation *simulation;         /* NULL on real hardware. Set afterwards, by src/cli. */
    const struct snapshot_facts *snapshot;       /* NULL unless it is of a PyTorch snapshot */
    const struct process *surveyor;              /* of a member that was judged from outside: whose steps count */
    uint64_t start_us, end_us;                   /* by the wall clock */
    uint64_t failed_us;                          /* likewise, when it last ran out of memory; else 0 */
    VEC(struct diagnosis) members;               /* of a whole run: each process's own */
    uint64_t live_processes, proportional_bytes; /* of a whole run: its processes at one late moment */
    struct arena arena;                          /* holds every string, so the traces need not outlive this */
};

/* `launcher` is how `caulk run` saw the program end, or NULL. */
void diagnosis_of_process(struct diagnosis *out, const struct trace *trace, const struct rec_end *launcher);
/* Moves one process's diagnosis into that of the whole run, which starts zeroed. */
void diagnosis_merge(struct diagnosis *run, struct diagnosis *process);
/* Adds what the launcher saw of the processes. */
void diagnosis_add_surveys(struct diagnosis *run, const struct trace *surveys);
/* After the last merge: draws the run's verdict and findings from its members'. */
void diagnosis_conclude(struct diagnosis *run);
/* Whether the run ran out of memory, or was killed outright, which is how that often looks. */
bool diagnosis_died(const struct diagnosis *diagnosis);
/* Whether a device ran out of memory, and the program caught that and went on. */
bool diagnosis_has_recovered(const struct diagnosis *diagnosis);
/* The first finding of that severity, or NULL. */
struct finding *diagnosis_first(const struct diagnosis *diagnosis, enum severity severity);
/* The bytes a step of all its findings. */
double diagnosis_found_rate(const struct diagnosis *diagnosis);
/* After the wording. */
void diagnosis_sort(struct diagnosis *diagnosis);
void diagnosis_free(struct diagnosis *diagnosis);

#endif
