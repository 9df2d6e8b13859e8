/* notes.h: the file in which a simulation's facts collect, first from the program and then from its launcher.
 *
 *     kind NUL what NUL file NUL number NUL    kind NUL ...
 *
 * python/caulk/card/notes.py writes the program's. A run keeps the file beside its traces, for later reports. */
#ifndef CAULK_SIMULATE_NOTES_H
#define CAULK_SIMULATE_NOTES_H

#include "diagnose/diagnosis.h"

struct err;

#define NOTES_FILE "simulation.notes"

int notes_add(const char *path, const char *kind, struct remark note, struct err *err);
/* Each once, in order. None if the file cannot be read. */
struct remarks notes_read(struct arena *arena, const char *path, const char *kind);
/* Adds what the launcher concluded, but not the remarks. */
int notes_add_conclusion(const char *path, const struct simulation *simulation, struct err *err);
/* Sets run->simulation, if the run in the folder was simulated. */
void notes_attach(struct diagnosis *run, const char *folder);

#endif
