/* lock.h: the one lock over all that the hooks read and write.
 *
 * Its holder never waits for anything else: no GIL, no malloc, no loader. So a hook may take it under any lock of the
 * program's. The one slow thing that it may do is to read a folder's RECORD files, once, in core/installed.c. */
#ifndef CAULK_LOCK_H
#define CAULK_LOCK_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Any other model may call malloc at a thread's first access. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

extern atomic_bool lock_taken_;
extern THREAD_LOCAL bool lock_mine_;

static inline void lock_take(void)
{
    lock_mine_ = true;
    while (atomic_exchange_explicit(&lock_taken_, true, memory_order_acquire)) sched_yield();
}

static inline void lock_release(void)
{
    atomic_store_explicit(&lock_taken_, false, memory_order_release);
    lock_mine_ = false;
}

/* For hooks. False if this one was entered from under the lock, and must pass straight through. */
static inline bool lock_enter_hook(void)
{
    if (lock_mine_) return false;
    lock_take();
    return true;
}

#endif
