/* moment.h: which of a trace's anatomies stands for the run, and when that was, in the user's steps. */
#ifndef CAULK_MOMENT_H
#define CAULK_MOMENT_H

#include "diagnose/evidence.h"

/* The failure that ended the run, or else the highest point outside the attempts that failed. NULL if there is none. */
const struct rec_anatomy *anatomy_of_peak(const struct evidence *e);
/* The step that it lies in, from 1. An evaluation belongs to the step that it follows. */
uint64_t moment_step(const struct evidence *e, const struct rec_anatomy *anatomy);
/* Whether it lies in a pass that trains. */
bool moment_learns(const struct rec_anatomy *anatomy);
/* Whether the run died before its optimizer's first step, and each backward pass until then made a graph for a later
 * one. */
bool moment_awaits_outer_pass(const struct evidence *e);
enum activity moment_activity(const struct evidence *e, const struct rec_anatomy *anatomy);
/* Sets the diagnosis's activity and pass, and its peak's step. */
void moment_date(const struct evidence *e, const struct rec_anatomy *peak);
/* Of the peak: "in step 3", "in an evaluation after step 20". */
const char *moment_when(struct arena *arena, const struct diagnosis *d);

#endif
