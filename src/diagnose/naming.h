/* naming.h: the names of processes, lines, devices, clocks, verdicts and endings, which every report and export shares.
 */
#ifndef CAULK_NAMING_H
#define CAULK_NAMING_H

#include "trace/reader.h"

enum verdict { VERDICT_STEADY, VERDICT_INCONCLUSIVE, VERDICT_GROWING };

struct process {
    uint64_t pid, parent_pid;
    const char *role;     /* "main", "rank", "worker" or "child" */
    const char *name;     /* such as "main process", "rank 1" or "worker 0 of rank 1" */
    int64_t rank, worker; /* -1 for none */
    const char *host;
};

/* Strings are constant or live in the arena. Any number from a damaged trace is accepted. */
struct process process_of(struct arena *arena, const struct rec_process *process, const char *host);
const char *process_role(const struct rec_process *process);
/* "train.py:31", or in a notebook "Cell In[3], line 4". */
const char *line_name(struct arena *arena, const char *file, uint64_t line);
const char *device_name(struct arena *arena, uint64_t device);
/* The unit of a server whose loop turns once for each. */
#define REQUEST_UNIT "request"
/* What the clock counts, such as "optimizer step". */
const char *clock_unit(uint64_t clock);
/* NULL if it is unknown. */
const char *activity_name(enum activity activity);
const char *verdict_name(enum verdict verdict);
const char *ending_name(enum ending ending);

#endif
