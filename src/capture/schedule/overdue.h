/* overdue.h: says when a rise has earned a census that would otherwise come late, or never.
 *
 * On a large heap, the first steps use up the time for censuses and for readings of the heaps. In a long level run,
 * both lie far apart. The ledger's floor and the resident size cost nothing to read, so they go on. While either
 * climbs, each doubling of its rise gets a census, until enough have seen it. A zeroed record is a new one. */
#ifndef CAULK_OVERDUE_H
#define CAULK_OVERDUE_H

#include <stdbool.h>

#include "trace/records.h"

struct overdue {
    uint64_t step, floor, resident; /* at the last census */
    uint64_t risen, climbs;         /* the most since then, and how often that was raised */
    uint64_t last_rise, censuses;   /* the rise that the last census saw, and how many have seen one */
    bool is_due;
};

void overdue_look(struct overdue *overdue, const struct rec_sample *sample);
/* After the look at the same sample. */
void overdue_note_census(struct overdue *overdue, const struct rec_sample *sample);

#endif
