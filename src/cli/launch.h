/* launch.h: runs the program as the shell would have, and ends as it ended. */
#ifndef CAULK_LAUNCH_H
#define CAULK_LAUNCH_H

struct err;

/* Run about once a second while the program runs, in a process of its own, until it returns 1. `run` may be NULL. */
struct launch_chore {
    int (*run)(const char *argument);
    const char *argument;
};

/* Waits for the command, and sets *status as waitpid does. Signals sent to caulk alone are passed on; those that the
 * program got as well, from the terminal or as a member of the group, are not sent twice. */
int launch_and_wait(char *const *command, struct launch_chore chore, int *status, struct err *err);
/* Exits with the same status, or dies of the same signal. */
_Noreturn void launch_end_like(int status);

#endif
