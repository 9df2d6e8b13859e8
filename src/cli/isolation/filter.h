/* filter.h: the kernel's guard, a seccomp filter. It needs no privilege, and Linux has had it since 3.5.
 *
 * A system call that could leave a mark raises SIGSYS unless it has the pass of base/isolation_settings.h. The
 * preloaded library answers the signal (see trial/trap.h), and a process without the library dies of it. */
#ifndef CAULK_FILTER_H
#define CAULK_FILTER_H

#include <stdbool.h>

struct err;

/* Whether this kernel has such filters. */
int filter_check(struct err *err);
/* For good, and for all descendants. False with errno. */
bool filter_install(void);

#endif
