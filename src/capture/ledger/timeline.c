#include "capture/ledger/timeline.h"

#include <string.h>

void timeline_clear(struct timeline *timeline)
{
    memset(timeline->instants, 0, timeline->count * sizeof *timeline->instants);
    timeline->shift = timeline->count = 0;
}

static __attribute__((noinline)) void thin_out(struct timeline *timeline)
{
    for (unsigned n = 1; n <= TIMELINE_INSTANTS; n++) {
        struct instant from = timeline->instants[n], *to = &timeline->instants[(n + 1) / 2];
        timeline->instants[n] = (struct instant){0};
        for (enum category c = 0; c < CATEGORY_COUNT; c++) to->changes[c] += from.changes[c];
        if (from.phase) to->phase = from.phase;
    }
    timeline->shift++;
}

static void reach(struct timeline *timeline, uint64_t time)
{
    while (time >> timeline->shift >= TIMELINE_INSTANTS) thin_out(timeline);
    unsigned count = (unsigned)(time >> timeline->shift) + 2;
    if (count > timeline->count) timeline->count = count;
}

/* The first instant that is not before the time. */
static struct instant *instant_from(struct timeline *timeline, uint64_t time)
{
    return &timeline->instants[(time + (UINT64_C(1) << timeline->shift) - 1) >> timeline->shift];
}

void timeline_note_phase(struct timeline *timeline, uint64_t time, enum phase phase)
{
    reach(timeline, time);
    instant_from(timeline, time)->phase = (uint8_t)(phase + 1);
}

void timeline_add(struct timeline *timeline, uint64_t first, uint64_t last, enum category category, uint64_t bytes)
{
    reach(timeline, last);
    instant_from(timeline, first)->changes[category] += (int64_t)bytes;
    instant_from(timeline, last + 1)->changes[category] -= (int64_t)bytes;
}

bool timeline_read(const struct timeline *timeline, unsigned n, uint64_t end, struct rec_instant *instant)
{
    if (n >= TIMELINE_INSTANTS || n > end >> timeline->shift) return false;
    const struct instant *next = &timeline->instants[n];
    instant->time = (uint64_t)n << timeline->shift;
    if (next->phase) instant->phase = next->phase - 1U;
    for (enum category c = 0; c < CATEGORY_COUNT; c++) instant->bytes[c] += (uint64_t)next->changes[c];
    return true;
}
