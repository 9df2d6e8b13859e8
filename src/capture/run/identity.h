/* identity.h: which process of the job this is. Needs the GIL, and runs no Python code. */
#ifndef CAULK_IDENTITY_H
#define CAULK_IDENTITY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Says that the program has started the watch itself, so that this process is the main one. */
void identity_watch_self(void);
/* Whether this process was forked inside such a watch, and that has ended. */
bool identity_is_abandoned(void);
/* Sets the role, rank and worker of watch.process from what is known by now. True if that changed any. */
bool identity_update(void);
/* The `caulk` command that this process runs under, or 0. All of that one's descendants are the job's. */
pid_t identity_launcher(void);
/* How long this process must have lived to get a trace. A job may start thousands of short-lived workers, so the more
 * that its parent has started, the longer. */
uint64_t identity_least_age_us(const char *folder);

#endif
