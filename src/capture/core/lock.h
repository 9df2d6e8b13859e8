/* lock.h: the one lock over the ledger, the sites and the samplers.
 *
 * Its holder never waits for anything else: no GIL, no malloc, no loader. So a hook may take it under any lock of the
 * program's. The one slow thing that it may do is to read a folder's RECORD files, once, in core/installed.c. */
#ifndef CAULK_LOCK_H
#define CAULK_LOCK_H

#include <sched.h>

#include "capture/core/watch.h"

extern atomic_bool lock_taken_;
extern THREAD_LOCAL bool lock_mine_;
/* If set, it runs whenever the lock has been taken, and enters what was put off. Set it under the lock. */
extern void (*lock_catch_up)(void);

static inline void lock_take(void)
{
    lock_mine_ = true;
    while (atomic_exchange_explicit(&lock_taken_, true, memory_order_acquire)) sched_yield();
    if (lock_catch_up) lock_catch_up();
}

static inline void lock_release(void)
{
    atomic_store_explicit(&lock_taken_, false, memory_order_release);
    lock_mine_ = false;
}

static inline void lock_catch_up_now(void)
{
    lock_take();
    lock_release();
}

/* For hooks. False, without the lock, if watching is off or the hook was entered from under the lock. */
static inline bool lock_enter_hook(void)
{
    if (lock_mine_ || !watching()) return false;
    lock_take();
    /* The wait may have lasted until the interpreter, on its way out, has freed this thread's frames. */
    if (watching()) return true;
    lock_release();
    return false;
}

#endif
