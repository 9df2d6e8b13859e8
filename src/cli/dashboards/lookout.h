/* lookout.h: diagnoses a job again and again while it runs, to feed its dashboards and to warn it in time.
 *
 * It is a process of its own, so that neither a fault nor a slow disk keeps the launcher from passing on a signal. */
#ifndef CAULK_LOOKOUT_H
#define CAULK_LOOKOUT_H

#include <sys/types.h>

#include "cli/dashboards/dashboards.h"
#include "gate/accept.h"

struct lookout_plan {
    const char *folder; /* of the traces */
    const struct dashboards *dashboards;
    const struct config *config;
    uint64_t last_step; /* at which the job will be stopped, or 0 */
};

struct lookout {
    pid_t pid;
    int leash; /* the lookout ends when this is closed, as it also is by the launcher's death */
};

/* A failure costs only what the lookout would have done, and has been told if that was asked for. */
struct lookout lookout_start(const struct lookout_plan *plan);
/* Waits for it, so that none of its writes comes after the launcher's last. */
void lookout_stop(struct lookout lookout);

#endif
