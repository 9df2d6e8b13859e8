/* dashboards.h: the options that send a run's figures to Prometheus and to experiment trackers, and their files.
 *
 * The program's side of a tracker is python/caulk/_boot/caulk_log.py. The two meet in the run's folder, and not in the
 * environment, so a trial or a simulation that is started inside a logged run has nothing to log. */
#ifndef CAULK_DASHBOARDS_H
#define CAULK_DASHBOARDS_H

#include "cli/command.h"
#include "diagnose/diagnosis.h"

struct err;

enum { TRACKER_COUNT = 3 };

struct dashboards {
    const char *prometheus_path; /* may be NULL */
    bool logs_to[TRACKER_COUNT];
};

/* Takes --prometheus and --log-to. Returns the exit status, and has printed why. */
int dashboards_prepare(struct dashboards *dashboards, const struct arguments *arguments);
bool dashboards_are_on(const struct dashboards *dashboards);

/* Before the program starts: tells it of the trackers. */
int dashboards_open(const struct dashboards *dashboards, const char *folder, struct err *err);
/* Replaces the Prometheus file. While the job runs, it also leaves the trackers' reading in `folder`, else NULL. */
int dashboards_update(const struct dashboards *dashboards, const struct diagnosis *run, const char *folder,
                      struct err *err);
/* After it has ended: says which trackers got nothing. */
void dashboards_close(const struct dashboards *dashboards, const char *folder);

#endif
