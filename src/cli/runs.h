/* runs.h: the folders in which runs leave their traces. Paths live in the arena. */
#ifndef CAULK_RUNS_H
#define CAULK_RUNS_H

#include "diagnose/diagnosis.h"

struct err;

/* Makes the folder for a new run: `wanted`, or if that is NULL a private one in the user's cache, from which the oldest
 * runs are then removed. A folder that already has traces is refused: they would be taken for this run's. */
int runs_create(struct arena *arena, const char *wanted, const char **folder, struct err *err);
int runs_latest(struct arena *arena, const char **folder, struct err *err);
/* Records how the launcher saw the program end. */
int runs_write_ending(const char *folder, const struct rec_end *end, struct err *err);
/* Diagnoses one trace, or all the traces in a folder. */
int runs_diagnose(const char *path, struct diagnosis *out, struct err *err);

#endif
