/* spans.h: the stretches of a program that it has named with `caulk.phase`, and the tensor memory of each.
 *
 * Figures are those of the peak's device, summed over all the times that a name was entered. A name that is entered
 * again before it is left, by recursion or on another thread, counts as one stretch. */
#ifndef CAULK_SPANS_H
#define CAULK_SPANS_H

#include <stdint.h>

/* A bit for each span that is open. This and spans_note_allocation need the lock. */
extern uint64_t spans_open;
void spans_note_allocation(void);

/* The rest need the GIL. Returns what to give to spans_leave. */
unsigned spans_enter(const char *name);
/* Accepts any number. */
void spans_leave(unsigned number);
void spans_publish(void);
void spans_forget(void);

#endif
