/* watch.h: whether this process is being watched, and where its trace goes.
 *
 * The writer is used only with the GIL held. Once watching is off it stays off, and every hook passes straight
 * through. */
#ifndef CAULK_WATCH_H
#define CAULK_WATCH_H

#include <stdatomic.h>

#include "capture/core/hot.h"
#include "trace/writer.h"

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

extern atomic_bool watch_is_on;
extern uint64_t watch_flushed_us;
extern struct watch {
    atomic_bool has_company; /* this process has forked, or is not the job's first */
    const char *folder;
    struct rec_process process;
    struct writer writer;
} watch;

static inline bool watching(void)
{
    return MOSTLY(atomic_load_explicit(&watch_is_on, memory_order_relaxed));
}

/* Begins this process's trace, or a new one in a forked child. The folder's name must outlive it. */
void watch_open(const char *folder, bool is_forked);
/* Writes what is pending. What cannot be written is kept for a while, in case room is made or a descriptor closed. */
void watch_flush(void);
/* Turns watching off with one line of warning. Safe on any thread, with or without the GIL. */
void watch_fail(const char *why);
/* Puts the reason for watch_fail into the trace, unless it is there. */
void watch_record_failure(void);
/* Records that something cannot be seen. */
void watch_blind(const char *what);

/* Since the trace began. */
uint64_t watch_elapsed_us(void);
/* The same, but up to some milliseconds old, for callers that come at every step. Needs the GIL. */
uint64_t watch_recent_us(void);
/* The processor time of the calling thread, which a busy machine does not stretch. */
uint64_t watch_thread_time_us(void);
/* The same for all threads together. */
uint64_t watch_process_time_us(void);

/* Time spent on one kind of work, which may be `base_us` plus a share of the run so far. */
struct budget {
    uint64_t spent_us;
};

static inline bool budget_allows(const struct budget *budget, uint64_t base_us, double share)
{
    return budget->spent_us <= base_us + (uint64_t)(share * (double)watch_elapsed_us());
}

#endif
