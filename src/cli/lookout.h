/* lookout.h: what `caulk run` does while the program runs: measures its processes, and sees when it is to end. */
#ifndef CAULK_LOOKOUT_H
#define CAULK_LOOKOUT_H

#include "cli/launch.h"
#include "trace/writer.h"

struct lookout {
    struct launch_watcher watcher;
    const char *folder;
    bool may_stop, awaits_verdict, has_stopped;
    struct writer survey;
    double start, next_survey, next_thorough, next_diagnosis; /* in seconds */
};

void lookout_open(struct lookout *lookout, const char *folder, bool may_stop, bool awaits_verdict);
void lookout_close(struct lookout *lookout);

#endif
