#include "capture/ledger/spans.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/ledger/peak.h"

enum { MAX_SPANS = 64 };

uint64_t spans_open;
static struct span {
    struct rec_span facts;
    uint64_t depth, live_at_entry, published_entries;
} spans[MAX_SPANS];
static unsigned span_count;
/* What the peak's window had allocated at the last look. */
static struct tally {
    uint64_t window, device, bytes;
} tally;

static uint64_t allocated_since_last_look(void)
{
    struct tally before = tally;
    tally = (struct tally){peak.window, peak.course.device, 0};
    for (unsigned phase = 0; phase < PHASE_COUNT; phase++) tally.bytes += peak.course.phase_allocated[phase];
    return excess(tally.bytes, before.window == tally.window && before.device == tally.device ? before.bytes : 0);
}

void spans_note_allocation(void)
{
    uint64_t bytes = allocated_since_last_look();
    for (uint64_t open = spans_open; open; open &= open - 1) {
        struct span *span = &spans[__builtin_ctzll(open)];
        /* The program has begun to use an accelerator, and the host's figures cannot be added to that one's. */
        if (span->facts.device != tally.device)
            *span = (struct span){{.name = span->facts.name, .device = tally.device}, span->depth};
        span->facts.allocated += bytes;
        span->facts.peak = max_u64(span->facts.peak, peak.live);
    }
}

static unsigned number_of(const char *name)
{
    uint64_t string = span_count < MAX_SPANS - 1 ? writer_string(&watch.writer, name)
                                                 : map_get(&watch.writer.strings, hash_bytes(name, strlen(name)));
    for (unsigned number = 0; number < span_count; number++)
        if (spans[number].facts.name == string) return number;
    if (span_count == MAX_SPANS) return MAX_SPANS - 1;
    spans[span_count].facts.name = span_count < MAX_SPANS - 1 ? string : writer_string(&watch.writer, "(other names)");
    return span_count++;
}

unsigned spans_enter(const char *name)
{
    unsigned number = number_of(name);
    if (spans[number].depth++) return number;
    lock_take();
    spans_note_allocation();
    spans_open |= UINT64_C(1) << number;
    spans_note_allocation();
    spans[number].live_at_entry = peak.live;
    lock_release();
    return number;
}

void spans_leave(unsigned number)
{
    if (number >= span_count || !spans[number].depth || --spans[number].depth) return;
    struct span *span = &spans[number];
    lock_take();
    spans_open &= ~(UINT64_C(1) << number);
    span->facts.entries++;
    span->facts.gained += excess(peak.live, span->live_at_entry);
    span->facts.freed += excess(span->live_at_entry, peak.live);
    lock_release();
}

void spans_publish(void)
{
    for (struct span *span = spans; span < spans + span_count; span++) {
        lock_take();
        struct rec_span facts = span->facts;
        bool is_new = facts.entries != span->published_entries || span->depth;
        span->published_entries = facts.entries;
        lock_release();
        facts.is_open = span->depth != 0;
        if (is_new) writer_span(&watch.writer, &facts);
    }
}

void spans_forget(void)
{
    memset(spans, 0, sizeof spans);
    spans_open = span_count = 0;
}
