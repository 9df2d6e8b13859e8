/* journal.h: lets the thread that makes the steps note its blocks and nodes without the lock, and books them later.
 *
 * Between two allocations PyTorch runs enough code to push the ledger's code and tables out of the nearest caches. An
 * entry here takes a few instructions, and a batch of them is booked with warm caches. Nothing is dropped.
 *
 * Invariant: only the owner writes entries, and whoever takes the lock books them first. A free
 * is noted before it happens, so no thread can be given an address whose release is not at least in the journal. */
#ifndef CAULK_JOURNAL_H
#define CAULK_JOURNAL_H

#include "capture/cpython/internals.h"

#include "capture/core/watch.h"

enum { JOURNAL_ENTRIES = 256, JOURNAL_BYTES = 1 << 20 }; /* the most that the ledger lags behind */
enum journal_event { JOURNAL_ALLOCATION, JOURNAL_FREE, JOURNAL_BIRTH, JOURNAL_DEATH };

struct journal_entry {
    uint64_t subject; /* an address, or a node's sequence number */
    uint32_t value;   /* bytes, or a node's site */
    uint16_t origin, event;
};

/* All zero on every thread but the owner. */
extern THREAD_LOCAL struct journal_pen {
    struct journal_entry *next, *end;
    uint64_t bytes_left;
    PyThreadState *thread;
    uint64_t torch_thread;
    uint16_t routine_origins[PHASE_COUNT]; /* see routine.h */
} journal_pen;

/* It closes when a watch ends and the statics are zeroed, perhaps under the owner's hands. So nothing that the owner
 * touches without the lock may come from mem.h. */
extern struct journal {
    atomic_bool is_open;
    struct journal_entry *_Atomic written;
    struct journal_entry entries[JOURNAL_ENTRIES];
} journal;

static inline bool journal_has_room(void)
{
    return journal_pen.next != journal_pen.end && atomic_load_explicit(&journal.is_open, memory_order_relaxed);
}

static inline void journal_add(struct journal_entry entry)
{
    *journal_pen.next++ = entry;
    atomic_store_explicit(&journal.written, journal_pen.next, memory_order_release);
}

/* At a step, with the GIL: the calling thread becomes the owner, if there is none, until its thread state is cleared.
 */
void journal_claim(void);

#endif
