/* census.h: takes one census, from the walk to the trace. Needs the GIL, and changes nothing in the program. */
#ifndef CAULK_CENSUS_H
#define CAULK_CENSUS_H

#include <stdbool.h>

#include "trace/records.h"

/* The caller sets the kind, CENSUS_FULL if it is wanted, the clock and the step; the rest is filled in.
 * With `anatomy`, whose kind the caller sets, the step's peak is written too. `sample` is NULL, or has just been
 * taken, and may spare a second reading of the heaps. False if no census could be taken now. */
bool census_take(struct rec_census *head, struct rec_anatomy *anatomy, const struct rec_sample *sample);
/* Whether a census has found a graph that awaits a backward pass since this was last asked. */
bool census_take_unused_notice(void);
/* How much of its hidden heap the last full census found, in bytes. */
uint64_t census_found_beyond(void);
/* How many have been written. */
uint64_t census_count(void);
void census_forget(void);

#endif
