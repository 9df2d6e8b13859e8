/* runs.h: the folders in which runs leave their traces. Paths live in the arena. */
#ifndef CAULK_RUNS_H
#define CAULK_RUNS_H

#include "diagnose/diagnosis.h"

struct err;
struct patch;
struct stat;

#define LAUNCHER_FILE "launcher" TRACE_SUFFIX
/* What the launcher saw of the job's processes. It has a trace's format, but is no process's own. */
#define SURVEY_FILE "launcher.survey"
/* The trackers that the program is to log to: see dashboards.h. */
#define LOG_REQUEST_FILE "log.request"
/* See proofs.h. */
#define PROOF_FILE "fix.proof"

/* Makes the folder for a new run: `wanted`, or if that is NULL a private one in the user's cache, from which the oldest
 * runs are then removed. A folder that already has traces is refused: they would be taken for this run's. */
int runs_create(struct arena *arena, const char *wanted, const char **folder, struct err *err);
/* The other functions make the cache if it is missing. */
bool runs_have_cache(struct arena *arena);
int runs_latest(struct arena *arena, const char **folder, struct err *err);
/* The run in the cache that has `age` later ones. */
int runs_recent(struct arena *arena, size_t age, const char **folder, struct err *err);
/* Records how the launcher saw the program end. */
int runs_write_ending(const char *folder, const struct rec_end *end, struct err *err);
/* False while it has not. */
bool runs_read_ending(struct arena *arena, const char *folder, struct rec_end *end);
/* Shows the visitor one trace, each process's in a folder, or each device's in a snapshot. Fails if there is none. */
int runs_visit(const char *path, trace_visitor *visitor, void *context, struct err *err);
/* Whether the path is a pickle of PyTorch's rather than a run. A pipe is left unread. */
bool runs_is_snapshot(const char *path);
/* Whether the file, under whatever name, is `path` or one of the traces in that folder. */
bool runs_includes(const char *path, const struct stat *file);
/* Diagnoses one trace, or all the traces in a folder. Findings that a comment accepts are marked. */
int runs_diagnose(const char *path, struct diagnosis *out, struct err *err);
/* The same for the launcher, whose own record of the ending may have found the disk full. The files of `sources`, which
 * may be NULL, take the place of those in the traces. */
int runs_diagnose_ended(const char *path, const struct rec_end *launcher, const struct patch *sources,
                        struct diagnosis *out, struct err *err);

#endif
