/* ending.h: how a process ended, from its own last record and from what the launcher saw. `launcher` may be NULL. */
#ifndef CAULK_ENDING_H
#define CAULK_ENDING_H

#include "diagnose/diagnosis.h"

/* Sets `ended`, `signal`, `exception` and `ends_in_failure`. */
void ending_judge(struct diagnosis *out, const struct trace *trace, const struct rec_end *launcher);
/* Whether the trace should have recorded an exit, and did not. */
bool ending_is_missing(const struct trace *trace, const struct rec_end *launcher);

#endif
