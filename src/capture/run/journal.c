#include "capture/run/journal.h"

#include "base/lasting.h"
#include "base/util.h"
#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/ledger/ledger.h"
#include "capture/run/hooks.h"
#include "capture/run/passes.h"
#include "capture/run/pressure.h"
#include "capture/run/routine.h"
#include "capture/run/sources.h"
#include "capture/run/steps.h"

EVENT_DATA struct journal journal;
uint64_t journal_words[JOURNAL_WORDS + 1];
THREAD_LOCAL PyThreadState *journal_thread;

/* Under the lock. */
static unsigned booked;
/* The owner's: the page's allowance of bytes, and of words after a pass before a loop's turns must be looked for. */
static STEP_DATA uint32_t bytes_allowed, patience;
static STEP_DATA uint64_t last_pattern;
/* Any thread sets it, and the owner clears it. */
static STEP_DATA atomic_bool was_bypassed;
/* Under the GIL. */
static LASTING PyThreadState *owner;

static enum journal_event event_of(uint64_t word)
{
    return word % (1 << JOURNAL_EVENT_BITS);
}

static const void *address_of(uint64_t word)
{
    return (const void *)(uintptr_t)(word >> JOURNAL_EVENT_BITS);
}

static struct node_id node_of(uint64_t word)
{
    return (struct node_id){journal.torch_thread, word >> JOURNAL_EVENT_BITS};
}

static void prefetch_blocks(const uint64_t *word, const uint64_t *end)
{
    enum { AHEAD = 12 };
    if (end - word <= AHEAD + 1) return;
    /* Either may be an entry's first word. */
    blocks_prefetch(address_of(word[AHEAD]));
    blocks_prefetch(address_of(word[AHEAD + 1]));
}

/* As far as the next mark, which it returns. */
static const uint64_t *book_events(const uint64_t *word, const uint64_t *end, bool tracks_peak)
{
    uint64_t forward_allocations = 0, first = blocks.live, highest = first;
    bool looks_ahead = blocks_are_many();
    while (word < end) {
        if (looks_ahead) prefetch_blocks(word, end);
        enum journal_event event = event_of(*word);
        if (event == JOURNAL_FREE) {
            if (tracks_peak)
                ledger_freed(address_of(*word), POOL_MALLOC);
            else
                blocks_drop(address_of(*word), POOL_MALLOC);
            word++;
        } else if (event == JOURNAL_ALLOCATION) {
            if (tracks_peak)
                ledger_allocated(address_of(*word), word[1] >> 32, (uint16_t)word[1], 0, POOL_MALLOC);
            else
                blocks_add(address_of(*word), word[1] >> 32, (uint16_t)word[1], 0, POOL_MALLOC);
            forward_allocations += origins_get((uint16_t)word[1])->phase == PHASE_FORWARD;
            highest = max_u64(highest, blocks.live);
            word += 2;
        } else if (event == JOURNAL_DEATH) {
            nodes_died(node_of(*word++));
        } else if (event == JOURNAL_BIRTH) {
            ledger_born(node_of(*word), word[1] >> 32);
            word += 2;
        } else {
            break;
        }
    }
    if (!tracks_peak) peak_note_stretch(highest - first, blocks.live - first);
    sources_observe_batch(forward_allocations, peak.live + (peak.course.device ? 0 : highest - blocks.live));
    return word;
}

static __attribute__((flatten)) APART const uint64_t *book_open_step(const uint64_t *word, const uint64_t *end)
{
    return book_events(word, end, true);
}

/* Nobody can ask what made up the peak of a step whose end is in the journal already. */
static __attribute__((flatten)) APART const uint64_t *book_ended_step(const uint64_t *word, const uint64_t *end)
{
    return book_events(word, end, false);
}

static void book_mark(enum journal_event event, uint64_t subject, uint32_t value)
{
    if (event == JOURNAL_PASS_BEGINS) passes_book(value, subject);
    if (event == JOURNAL_STEP)
        steps_book(value, subject);
    else if (event == JOURNAL_OPTIMIZER_ENDS)
        sources_book_optimizer();
    else
        sources_book_backward(event == JOURNAL_PASS_BEGINS);
}

/* Each allocation takes two words. */
static void allow_allocations(uint64_t count)
{
    uint64_t written = atomic_load_explicit(&journal.written, memory_order_relaxed);
    journal.end = (uint16_t)min_u64(written + 2 * min_u64(count, JOURNAL_WORDS), JOURNAL_WORDS);
}

static void start_page(void)
{
    enum { LEAST_BYTES = 1 << 20, ROUTINE_BYTES = 1 << 25, MOST_BYTES = 1 << 30 };
    booked = 0;
    atomic_store_explicit(&journal.step_start, 0, memory_order_relaxed);
    atomic_store_explicit(&journal.written, 0, memory_order_relaxed);
    /* Finding a loop's turns, and naming the first steps' operators, take a look at each allocation as it happens. */
    if (!peak_is_past_first_steps()) return;
    atomic_store_explicit(&journal.writer, journal_this_thread_(), memory_order_relaxed);
    patience = (uint32_t)min_u64(sources_patience(), JOURNAL_WORDS);
    allow_allocations(sources_patience_left());
    uint64_t headroom = pressure_headroom(routine.trusted ? ROUTINE_BYTES : 0);
    journal.bytes_left = bytes_allowed = (uint32_t)min_u64(max_u64(headroom, LEAST_BYTES), MOST_BYTES);
}

static void catch_up(void)
{
    unsigned written = atomic_load_explicit(&journal.written, memory_order_acquire);
    const uint64_t *word = journal_words + booked, *end = journal_words + written;
    unsigned ended = atomic_load_explicit(&journal.step_start, memory_order_relaxed);
    const uint64_t *open_step = journal_words + (ended <= written && !spans_open ? ended : 0);
    while (word < end && (word = word < open_step ? book_ended_step(word, end) : book_open_step(word, end)) < end) {
        book_mark(event_of(*word), *word >> JOURNAL_EVENT_BITS, word[1] >> 32);
        word += 2;
    }
    booked = written;
    if (journal_thread) start_page();
}

/* Runs on the owner as it ends; or on another thread, in a forked child that lacks it or once watching is off. */
static void resign(PyObject *capsule)
{
    if (journal_thread == PyCapsule_GetPointer(capsule, NULL)) journal_thread = NULL;
    atomic_store_explicit(&journal.writer, 0, memory_order_relaxed);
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

static APART void claim(void)
{
    /* The guard keeps the collector off. */
    if (!owner) guard_run(take_ownership, NULL);
    if (owner != PyThreadState_Get()) return;
    uint64_t torch_thread = hooks_torch_thread();
    lock_take();
    journal_thread = owner;
    journal.torch_thread = torch_thread;
    start_page();
    lock_catch_up = catch_up;
    lock_release();
}

HOT_CODE void journal_claim(void)
{
    if (!journal_is_mine()) claim();
}

static APART void book_mark_now(enum journal_event event, uint64_t subject, uint32_t value)
{
    lock_take();
    book_mark(event, subject, value);
    lock_release();
}

static APART void turn_page(void)
{
    lock_catch_up_now();
}

/* Steps are booked faster whole, so the page ends here if another as long as the last would not fit. */
static void start_step(void)
{
    unsigned last_start = atomic_load_explicit(&journal.step_start, memory_order_relaxed);
    unsigned start = atomic_load_explicit(&journal.written, memory_order_relaxed);
    atomic_store_explicit(&journal.step_start, start, memory_order_relaxed);
    if (RARELY(start + (start - last_start) > JOURNAL_WORDS)) turn_page();
}

HOT_CODE void journal_mark(enum journal_event event, uint64_t subject, uint32_t value)
{
    unsigned at = journal_position();
    if (MOSTLY(journal_is_mine() && at < journal.end)) {
        journal_add(at, event, subject, value, 0);
        if (event == JOURNAL_STEP) start_step();
    } else {
        book_mark_now(event, subject, value);
    }
    if (event != JOURNAL_STEP && journal_is_mine()) allow_allocations(patience);
}

void journal_note_bypass(void)
{
    atomic_store_explicit(&was_bypassed, true, memory_order_relaxed);
}

uint64_t journal_take_unbooked_rise(void)
{
    bool is_all_here = !atomic_load_explicit(&was_bypassed, memory_order_relaxed);
    bool repeats = is_all_here && journal.pattern == last_pattern && routine.trusted;
    if (!is_all_here) atomic_store_explicit(&was_bypassed, false, memory_order_relaxed);
    last_pattern = journal.pattern;
    journal.pattern = 0;
    return repeats ? 0 : bytes_allowed - journal.bytes_left;
}
