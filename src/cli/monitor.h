/* monitor.h: runs the program in the foreground. Meanwhile it measures its processes, and sees when it is to end. */
#ifndef CAULK_MONITOR_H
#define CAULK_MONITOR_H

#include <stdbool.h>

struct err;
struct rec_end;

/* Asks the job in the folder to stop if that is due, and then returns 1. */
typedef int monitor_judge(const char *folder);

struct monitor_plan {
    const char *folder;           /* of the traces */
    bool may_stop;                /* the job has been told so: see steer_stop_at */
    monitor_judge *judge;         /* may be NULL */
    void (*enter)(void *context); /* see struct launch_watcher */
    void *context;
};

/* Sets *status as waitpid does, and *end to what the traces should be told. */
int monitor_run(char *const *command, struct monitor_plan plan, int *status, struct rec_end *end, struct err *err);

#endif
