/* timeline.h: one step's memory by category, at evenly spaced allocations.
 *
 * What a block was is known only when its life ends, or the step does. So it is entered then, as a rise at the first
 * instant of its life and a fall after the last. When the instants run out, every second one is dropped, and the rest
 * stay exact. Times are counted in allocations since the step began. A zeroed timeline is empty. */
#ifndef CAULK_TIMELINE_H
#define CAULK_TIMELINE_H

#include "trace/records.h"

enum { TIMELINE_INSTANTS = 128 };

struct timeline {
    unsigned shift, count; /* instant n is at time n << shift; none from `count` on has been touched */
    struct instant {
        int64_t changes[CATEGORY_COUNT];
        uint8_t phase; /* plus 1, or 0 if it is that of the one before */
    } instants[TIMELINE_INSTANTS + 1];
};

void timeline_clear(struct timeline *timeline);
void timeline_note_phase(struct timeline *timeline, uint64_t time, enum phase phase);
/* A block that was alive at both times, and between them. */
void timeline_add(struct timeline *timeline, uint64_t first, uint64_t last, enum category category, uint64_t bytes);
/* Moves *instant, which starts zeroed, on to the nth. They must be read in order. False past `end`, the step's last
 * time. */
bool timeline_read(const struct timeline *timeline, unsigned n, uint64_t end, struct rec_instant *instant);

#endif
