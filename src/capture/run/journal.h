/* journal.h: lets the thread that makes the steps note what it does without the lock, and books that later.
 *
 * Between two allocations PyTorch runs enough code to push the ledger's code and tables out of the nearest caches. An
 * entry here takes a few instructions, and a page of them is booked with warm caches. The ends of passes and steps are
 * entries too, so that a page can hold many small steps. Nothing is dropped.
 *
 * Invariant: only the owner writes entries, and whoever takes the lock books them first. A free is noted before it
 * happens, so no thread can be given an address whose release is not at least in the journal. */
#ifndef CAULK_JOURNAL_H
#define CAULK_JOURNAL_H

#include "capture/cpython/internals.h"

#include "capture/core/watch.h"

enum { JOURNAL_WORDS = 1 << 15, JOURNAL_EVENT_BITS = 3 };

/* An entry is a word with the subject above the event, and unless it is short, one with a value above an origin. */
enum journal_event {
    JOURNAL_FREE,        /* address; short */
    JOURNAL_DEATH,       /* sequence number; short */
    JOURNAL_ALLOCATION,  /* address, bytes */
    JOURNAL_BIRTH,       /* sequence number, site */
    JOURNAL_PASS_BEGINS, /* the root's thread, site */
    JOURNAL_PASS_ENDS,
    JOURNAL_OPTIMIZER_ENDS,
    JOURNAL_STEP, /* step, clock */
};

/* When a watch ends, the statics are zeroed, perhaps under the owner's hands. So these are positions and not pointers,
 * and nothing that the owner touches without the lock may come from mem.h. */
extern struct journal {
    _Atomic uintptr_t writer; /* the owner, once it is past the steps in which each allocation gets a thorough look */
    atomic_ushort written;
    atomic_ushort step_start; /* another thread may see one that is past `written`, or an earlier one */
    /* The rest are the owner's alone. */
    uint16_t end;        /* no entry may start there or later */
    uint32_t bytes_left; /* to allocate before the ledger must be asked whether that is too much */
    uint64_t torch_thread;
    uint64_t pattern; /* of this step: the sizes of its allocations, and how they fall among the other entries */
} journal;
extern uint64_t journal_words[JOURNAL_WORDS + 1];

/* The owner's thread state, and NULL on every other thread. */
extern THREAD_LOCAL PyThreadState *journal_thread;

/* Cheaper than a thread-local variable, whose place a shared library has to look up first. */
static inline uintptr_t journal_this_thread_(void)
{
#ifdef __x86_64__
    uintptr_t self;
    __asm__("mov %%fs:0, %0" : "=r"(self));
    return self;
#else
    return (uintptr_t)__builtin_thread_pointer();
#endif
}

static inline bool journal_is_mine(void)
{
    return MOSTLY(atomic_load_explicit(&journal.writer, memory_order_relaxed) == journal_this_thread_());
}

/* Where the owner's next entry goes. There is room for it if that is before `journal.end`. */
static inline unsigned journal_position(void)
{
    return atomic_load_explicit(&journal.written, memory_order_relaxed);
}

static inline bool journal_has_room(void)
{
    return journal_is_mine() && MOSTLY(journal_position() < journal.end);
}

/* A store that misses the cache holds up PyTorch's next atomic instruction. GCC drops a call that only prefetches. */
static inline __attribute__((always_inline)) void journal_prefetch(void)
{
    enum { AHEAD = 16 };
    uintptr_t next = (uintptr_t)&journal_words[journal_position()];
    __builtin_prefetch((const uint64_t *)next + AHEAD, 1);
}

static inline void journal_add_short(unsigned at, enum journal_event event, uint64_t subject)
{
    journal_words[at] = subject << JOURNAL_EVENT_BITS | event;
    atomic_store_explicit(&journal.written, at + 1, memory_order_release);
}

static inline void journal_add(unsigned at, enum journal_event event, uint64_t subject, uint32_t value, uint32_t origin)
{
    journal_words[at] = subject << JOURNAL_EVENT_BITS | event;
    journal_words[at + 1] = (uint64_t)value << 32 | origin;
    atomic_store_explicit(&journal.written, at + 2, memory_order_release);
}

static inline void journal_add_allocation(unsigned at, const void *address, uint32_t bytes, uint32_t origin)
{
    uint16_t place = at - atomic_load_explicit(&journal.step_start, memory_order_relaxed);
    journal.pattern += (place + UINT64_C(1)) * bytes;
    journal.bytes_left -= bytes;
    journal_add(at, JOURNAL_ALLOCATION, (uintptr_t)address, bytes, origin);
}

/* For any thread that books an allocation by itself. */
void journal_note_bypass(void);
/* For the owner, once at the end of each step: by how much its peak may exceed the last that was booked. Nothing, if it
 * has only repeated the step before. */
uint64_t journal_take_unbooked_rise(void);

/* The rest need the GIL. */
/* At a step: the calling thread becomes the owner, if there is none, until its thread state is cleared. */
void journal_claim(void);
/* Notes a pass, an optimizer or a step, or else books it at once. */
void journal_mark(enum journal_event event, uint64_t subject, uint32_t value);

#endif
