/* monitor.h: what `caulk run` does while the program runs: measures its processes, and sees when it is to end. */
#ifndef CAULK_MONITOR_H
#define CAULK_MONITOR_H

#include "cli/launch.h"
#include "trace/writer.h"

/* Asks the job in the folder to stop if that is due, and then returns 1. */
typedef int monitor_judge(const char *folder);

struct monitor {
    struct launch_watcher watcher;
    const char *folder;
    bool may_stop, has_stopped;
    monitor_judge *judge; /* NULL if none is asked, or it has spoken */
    struct writer survey;
    double start, next_survey, next_thorough, next_diagnosis; /* in seconds */
};

void monitor_open(struct monitor *monitor, const char *folder, bool may_stop, monitor_judge *judge);
void monitor_close(struct monitor *monitor);

#endif
