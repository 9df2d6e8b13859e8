/* proofs.h: keeps the proof that `caulk fix` made with the run that showed the fault, for that run's bug report. */
#ifndef CAULK_PROOFS_H
#define CAULK_PROOFS_H

#include "report/report_markdown.h"

/* Writes it into the latest run in the cache that has the finding, on the same line of the same source. If none has,
 * nothing is written. */
void proofs_keep(const struct shown_proof *proof, const struct finding *cured);
/* Its texts live in the arena. */
struct shown_proof proofs_read(struct arena *arena, const char *folder);

#endif
