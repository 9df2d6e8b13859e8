/* steps.h: counts the program's steps, and does at each what is due: a sample, the probes, a census.
 *
 * Each source of steps is a clock with its own count. Needs the GIL. */
#ifndef CAULK_STEPS_H
#define CAULK_STEPS_H

#include "capture/ledger/loops.h"
#include "trace/records.h"

/* Each ends a step: of the optimizer's or the backward calls' clock, of a loop's, or one that the program marks. */
void steps_advance(uint64_t clock, uint64_t steps);
void steps_turn(struct loop_turn turn, bool program_trains);
void steps_mark(void);
/* For the journal, under the lock alone: the ledger's part of a step at which nothing else was due. */
void steps_book(uint64_t clock, uint64_t step);
uint64_t steps_count(uint64_t clock);
/* Whether the program marks its steps. Needs no GIL. */
bool steps_are_marked(void);
/* Takes the census that a new high or a failed allocation has asked for, if any. */
void steps_serve_pressure(void);
/* Sets a census's clock and step to the present. */
void steps_date(struct rec_census *head);
/* Writes everything that is pending to the file. */
void steps_flush(void);
/* The same, with the steps since the last sample and a last look at what is left. */
void steps_finish(void);
void steps_forget(void);

#endif
