/* privacy.h: a run without its source text and its absolute paths.
 *
 * Rules quote source in many ways, and searching their sentences would miss some. So the traces are stripped and
 * diagnosed again, and the page takes its words from that diagnosis, which cannot quote what it never saw. The verdict,
 * the findings and their lines stay those of the whole traces. */
#ifndef CAULK_HTML_PRIVACY_H
#define CAULK_HTML_PRIVACY_H

#include "diagnose/diagnosis.h"

/* A view of the trace, valid while that and the arena are. It is not freed. */
struct trace privacy_strip(struct arena *arena, const struct trace *trace);
/* Adds a stripped trace to `bare`, which starts zeroed. */
void privacy_diagnose(struct diagnosis *bare, const struct trace *trace, const struct rec_end *launcher);
/* After the last trace: gives `bare` the conclusions of `whole`, which must outlive it. */
void privacy_conclude(struct diagnosis *bare, const struct diagnosis *whole);

#endif
