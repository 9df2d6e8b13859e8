/* trap.h: answers the system calls that the kernel's filter holds back.
 *
 * The filter turns each call that could leave a mark into SIGSYS, whether libc or other code made it. The handler makes
 * the call in a harmless way and gives its result. A process without the handler dies of the signal instead. */
#ifndef CAULK_TRIAL_TRAP_H
#define CAULK_TRIAL_TRAP_H

/* Only the first call inside a trial does anything. */
void trap_install(void);

#endif
