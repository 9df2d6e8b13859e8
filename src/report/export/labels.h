/* labels.h: the names that several formats take from a trace, so that they agree.
 *
 * Any number from a damaged trace is accepted. Strings are constant or live in the arena. */
#ifndef CAULK_EXPORT_LABELS_H
#define CAULK_EXPORT_LABELS_H

#include "diagnose/naming.h"

/* Such as "rank 1 (pid 4242 on node7)", or in a snapshot "device 0". */
const char *label_process(struct arena *arena, const struct trace *trace);

/* What the clock counts, with loops told apart: "loop 2 turn". */
const char *label_clock(struct arena *arena, uint64_t clock);
const char *label_census_kind(uint64_t kind);
/* A copy in which what is not UTF-8 has become U+FFFD. Paths can be any bytes, and viewers refuse those. */
const char *label_as_utf8(struct arena *arena, const char *string);

#endif
