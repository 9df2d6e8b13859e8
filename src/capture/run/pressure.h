/* pressure.h: looks closer in the middle of a step, when memory sets a new high, nears its limit or runs out. The run
 * may not live to see the end of that step. */
#ifndef CAULK_PRESSURE_H
#define CAULK_PRESSURE_H

#include <stdbool.h>

#include "trace/records.h"

/* For the hooks, under the lock. Each returns whether a safe point is wanted. */
bool pressure_note_allocation(uint64_t live);
bool pressure_note_failure(unsigned device, uint64_t requested, uint32_t site, unsigned phase);

/* Under the lock too: how much more can be allocated before the first of those returns true, if a new high may be
 * noticed late by the leeway; and the end of a step, before the peak's window moves on. */
uint64_t pressure_headroom(uint64_t leeway);
void pressure_note_step(void);

/* The rest need the GIL. */
/* As far as the journal has been booked: whether pressure_serve has something to do, and the latest step's peak. */
bool pressure_is_due(void);
uint64_t pressure_peak(void);
/* Takes the census that one of those has asked for, if any. `head` has the clock and the step. True if it took one. */
bool pressure_serve(struct rec_census *head);
/* Sets the alarms anew. `sample` is the step's, or NULL where there is no new one. */
void pressure_review(const struct rec_sample *sample);
void pressure_forget(void);

#endif
