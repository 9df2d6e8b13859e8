/* census.h: takes one census, from the walk to the trace. Needs the GIL, and changes nothing in the program. */
#ifndef CAULK_CENSUS_H
#define CAULK_CENSUS_H

#include <stdbool.h>

#include "trace/records.h"

/* The caller sets the kind, CENSUS_FULL if it is wanted, the clock and the step; the rest is filled in.
 * With `anatomy`, whose kind the caller sets, the step's peak is written too. False if none could be taken now. */
bool census_take(struct rec_census *head, struct rec_anatomy *anatomy);
/* Whether a census has found a graph that awaits a backward pass since this was last asked. */
bool census_take_unused_notice(void);
/* How many have been written. */
uint64_t census_count(void);
void census_forget(void);

#endif
