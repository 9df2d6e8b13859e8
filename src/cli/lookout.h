/* lookout.h: what `caulk run` does while the program runs: measures its processes, and sees when it is to end. */
#ifndef CAULK_LOOKOUT_H
#define CAULK_LOOKOUT_H

#include "cli/launch.h"
#include "trace/writer.h"

/* Asks the job in the folder to stop if that is due, and then returns 1. */
typedef int lookout_judge(const char *folder);

struct lookout {
    struct launch_watcher watcher;
    const char *folder;
    bool may_stop, has_stopped;
    lookout_judge *judge; /* NULL if none is asked, or it has spoken */
    struct writer survey;
    double start, next_survey, next_thorough, next_diagnosis; /* in seconds */
};

void lookout_open(struct lookout *lookout, const char *folder, bool may_stop, lookout_judge *judge);
void lookout_close(struct lookout *lookout);

#endif
