/* launch.h: runs the program as the shell would have, and ends as it ended. */
#ifndef CAULK_LAUNCH_H
#define CAULK_LAUNCH_H

#include <stdbool.h>

struct err;

/* Called while the program runs, at least every `seconds`, which it may change.
 * True ends the job: all of its processes are killed, and *status is then 0. */
struct launch_watcher {
    bool (*look)(struct launch_watcher *self);
    double seconds;
    void (*enter)(void *context); /* may be NULL. Called in the child, just before it becomes the program. */
    void *context;
};

/* Waits for the command, and sets *status as waitpid does. Signals sent to caulk alone are passed on; those that the
 * program got as well, from the terminal or as a member of the group, are not sent twice. */
int launch_and_wait(char *const *command, struct launch_watcher *watcher, int *status, struct err *err);
/* Exits with the same status, or dies of the same signal. */
_Noreturn void launch_end_like(int status);

#endif
