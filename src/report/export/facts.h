/* facts.h: the names and figures that several formats take from a trace, so that they agree.
 *
 * Any number from a damaged trace is accepted. Strings are constant or live in the arena. */
#ifndef CAULK_EXPORT_FACTS_H
#define CAULK_EXPORT_FACTS_H

#include "diagnose/naming.h"

/* Such as "rank 1 (pid 4242 on node7)". */
const char *facts_process(struct arena *arena, const struct trace *trace);

/* What the clock counts, with loops told apart: "loop 2 turn". */
const char *facts_clock(struct arena *arena, uint64_t clock);
const char *facts_census_kind(uint64_t kind);

/* An anatomy has no time of its own: this is that of the nearest step's end or census. */
uint64_t facts_anatomy_time(const struct trace *trace, const struct rec_anatomy *anatomy);
/* A copy in which what is not UTF-8 has become U+FFFD. Paths can be any bytes, and viewers refuse those. */
const char *facts_utf8(struct arena *arena, const char *string);

#endif
