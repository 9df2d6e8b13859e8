#include "capture/run/journal.h"

#include "base/lasting.h"
#include "base/util.h"
#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/ledger/ledger.h"
#include "capture/run/hooks.h"
#include "capture/run/sources.h"

struct journal journal;
THREAD_LOCAL struct journal_pen journal_pen;

/* Under the lock. */
static const struct journal_entry *booked;
static uint64_t owners_torch_thread;
/* Under the GIL. */
static LASTING PyThreadState *owner;

static __attribute__((flatten, noinline)) void book_entries(const struct journal_entry *end)
{
    /* So that the misses overlap. */
    for (const struct journal_entry *entry = booked; entry != end; entry++) {
        blocks_prefetch((const void *)(uintptr_t)(entry->event <= JOURNAL_FREE ? entry->subject : 0));
        __builtin_prefetch(origins_get(entry->origin));
    }
    uint64_t forward_allocations = 0, highest = 0;
    for (const struct journal_entry *entry = booked; entry != end; entry++) {
        const void *address = (const void *)(uintptr_t)entry->subject;
        if (entry->event == JOURNAL_ALLOCATION) {
            ledger_allocated(address, entry->value, entry->origin, 0, POOL_MALLOC);
            forward_allocations += origins_get(entry->origin)->phase == PHASE_FORWARD;
            highest = max_u64(highest, peak.live);
        } else if (entry->event == JOURNAL_FREE) {
            ledger_freed(address, POOL_MALLOC);
        } else if (entry->event == JOURNAL_BIRTH) {
            ledger_born((struct node_id){owners_torch_thread, entry->subject}, entry->value);
        } else {
            nodes_died((struct node_id){owners_torch_thread, entry->subject});
        }
    }
    booked = end;
    sources_observe_batch(forward_allocations, highest);
}

static void start_page(void)
{
    booked = journal_pen.next = journal.entries;
    atomic_store_explicit(&journal.written, journal.entries, memory_order_relaxed);
    /* Finding a loop's turns, and naming the first steps' operators, take a look at each allocation as it happens. */
    journal_pen.end = journal.entries + (peak_is_past_first_steps() ? min_u64(sources_patience(), JOURNAL_ENTRIES) : 0);
    journal_pen.bytes_left = JOURNAL_BYTES;
}

static void catch_up(void)
{
    const struct journal_entry *written = atomic_load_explicit(&journal.written, memory_order_acquire);
    if (booked != written) book_entries(written);
    if (journal_pen.thread) start_page();
}

/* Runs on the owner as it ends; or on another thread, in a forked child that lacks it or once watching is off. */
static void resign(PyObject *capsule)
{
    if (journal_pen.thread == PyCapsule_GetPointer(capsule, NULL)) journal_pen = (struct journal_pen){0};
    owner = NULL;
}

/* A thread state may be freed while its thread lives on, but its dict is cleared first. */
static void take_ownership(void *unused)
{
    (void)unused;
    PyObject *dict = PyThreadState_GetDict(), *capsule = PyCapsule_New(PyThreadState_Get(), NULL, resign);
    if (dict && capsule && !PyDict_SetItemString(dict, "caulk.journal", capsule)) owner = PyThreadState_Get();
    Py_XDECREF(capsule);
    PyErr_Clear();
}

void journal_claim(void)
{
    if (journal_pen.thread && journal.is_open) return;
    /* The guard keeps the collector off. */
    if (!owner) guard_run(take_ownership, NULL);
    if (owner != PyThreadState_Get()) return;
    uint64_t torch_thread = hooks_torch_thread();
    lock_take();
    journal_pen = (struct journal_pen){.thread = owner, .torch_thread = torch_thread};
    owners_torch_thread = torch_thread;
    start_page();
    lock_catch_up = catch_up;
    journal.is_open = true;
    lock_release();
}
