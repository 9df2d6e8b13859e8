/* trap.h: answers the system calls that the kernel's filter holds back.
 *
 * The filter turns each call that could leave a mark into SIGSYS, whether libc or other code made it. The handler makes
 * the call in a harmless way and gives its result. A process without the handler dies of the signal instead. */
#ifndef CAULK_TRIAL_TRAP_H
#define CAULK_TRIAL_TRAP_H

#include <stdbool.h>

struct call {
    long number, arguments[6];
};

void trap_install(void);

/* Each sets *result, and errno with it, if the call is of its kind. */
bool changes_answer(struct call *call, long *result);
bool network_answer(struct call *call, long *result);
bool neighbours_answer(struct call *call, long *result);

#endif
