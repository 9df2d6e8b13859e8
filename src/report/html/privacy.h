/* privacy.h: a run without its source text and its absolute paths.
 *
 * The diagnosis is worded again, from messages that keep source and names apart. The traces that the page reads for its
 * charts are stripped. */
#ifndef CAULK_HTML_PRIVACY_H
#define CAULK_HTML_PRIVACY_H

#include "diagnose/diagnosis.h"

/* A view of the trace, valid while that and the arena are. It is not freed. */
struct trace privacy_strip(struct arena *arena, const struct trace *trace);
/* Fills `bare`, which is released with diagnosis_free. `whole` must outlive it. */
void privacy_reword(struct diagnosis *bare, const struct diagnosis *whole);

#endif
