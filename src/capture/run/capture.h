/* capture.h: all that one watch of one process knows. Starting makes a capture, stopping drops it, and a forked child
 * makes its own, which takes over the ledger.
 *
 * What outlives a capture is either a fact about the process, or needed by a hook that may still be running:
 *
 *   capture_current, the lock, the functions that hooks stand in for, the helper thread (safe_point.c)
 *   the pointers through which malloc's, shm_open's and the tracer's hooks find their part of the capture
 *   PyTorch's layout, operators and node classes; the shapes of types; which files are the user's; NVML's handles */
#ifndef CAULK_CAPTURE_H
#define CAULK_CAPTURE_H

#include "capture/census/tree.h"
#include "capture/core/lock.h"
#include "capture/follow/suspects.h"
#include "capture/graphs/passes.h"
#include "capture/ledger/spans.h"
#include "capture/places/traits.h"
#include "capture/schedule/attention.h"
#include "capture/schedule/clocks.h"
#include "capture/schedule/pressure.h"
#include "capture/schedule/step_ends.h"
#include "capture/system/identity.h"
#include "capture/system/kernel_view.h"
#include "capture/system/requests.h"
#include "capture/system/sampler.h"

/* Until one of these is reached, a step of this clock needs nothing but its tick, and so no GIL. */
struct quiet {
    uint64_t clock, until_step, until_us, record_bytes;
};

/* The latest error that PyTorch has raised for want of memory. */
struct failure {
    bool is_open; /* no work has been done since, unless the peak's window has seen a module called */
    bool is_in_window;
    enum activity activity;
};

enum { REPLAYS_BACKWARD = 1, REPLAYS_OPTIMIZER = 2 };

/* Each figure is a set of those two. */
struct replays {
    unsigned recorded;   /* in the CUDA graph that is being made */
    unsigned due;        /* launched, and waiting for the GIL */
    struct map of_graph; /* by its address */
};

struct capture {
    struct recorder recorder;
    /* Shared by all threads, because a device's backward pass runs on one that has no Python frame. */
    atomic_uint running_passes, backward_site;

    /* Under the lock. */
    struct attention attention;
    struct pressure pressure;
    struct step_ends step_ends;
    struct quiet quiet;
    struct loop_turn due_turn; /* waits for the GIL */
    struct map answers;        /* attribution.c's */
    struct replays replays;
    struct ledger ledger;
    struct spans spans;
    struct devices devices;
    struct sites sites;
    struct traits traits;
    struct loops loops;
    struct failure failure;
    struct clocks clocks; /* while no step can be quiet, the GIL is enough */

    /* Under the GIL. */
    unsigned holds;
    bool is_busy, has_stepped_in_pass, was_on_at_fork, has_stood_down, has_ended;
    unsigned failed_censuses;  /* in a row */
    unsigned settings_moments; /* a bit for each at which they were read */
    uint64_t flushed_us, earlier_peak_resident;
    got_undo patches;
    struct identity identity;
    struct requests requests;
    struct schedule schedule;
    struct published published;
    struct map published_modules;
    struct session session;
    library_modules library_modules;
    struct map carrier_sites;
    struct passes passes;
    struct probes probes;
    struct search search;
    struct suspects suspects;
    struct kernel_view kernel_view;
    struct sampler sampler;
};

/* NULL while nothing is watching. It is changed under both the GIL and the lock, so either is enough to use it. */
extern struct capture *capture_current;

/* For hooks: takes the lock. NULL, without the lock, if the hook is to pass straight through. */
static inline struct capture *capture_enter(void)
{
    if (!lock_enter_hook()) return NULL;
    if (capture_current && recorder_is_on(&capture_current->recorder)) return capture_current;
    lock_release();
    return NULL;
}

/* The rest need the GIL. */
/* Makes the current one. If there is one already, this is a forked child, and that is the parent's. NULL, after a
 * warning, if there is no memory. */
struct capture *capture_start(const char *folder);
/* Removes the hooks, and drops the current one. */
void capture_stop(void);

/* Python code lets other threads run, and one may stop the watch. A capture that is held is not freed meanwhile. The
 * first returns the current one, or NULL, which the second accepts. */
struct capture *capture_hold(void);
void capture_release(struct capture *capture);

/* Runs caulk's work from a callback: only while watching, not inside other work, and with the program's errno and
 * exception put aside. */
void capture_run(void (*work)(struct capture *capture, void *context), void *context);

/* An empty tree that knows where to find the rest. */
struct tree capture_tree(struct capture *capture);
/* Under `caulk attach`, a long one is followed by a rest. */
void capture_note_pause(struct capture *capture, uint64_t pause_us);

#endif
