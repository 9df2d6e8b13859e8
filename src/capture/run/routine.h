/* routine.h: spares the journal's owner a look at its stack for small temporaries, while the steps only repeat.
 *
 * The program is in a routine once many backward passes in a row have begun with exactly the same bytes and nodes
 * alive. Small blocks that a backward pass or an optimizer then makes are still booked one by one, but all under the
 * line of that call, with no operator. Whatever outlasts its step changes the count, and so ends the routine; and each
 * time that happens, the next takes twice as long to begin. Forward passes are always looked at. */
#ifndef CAULK_ROUTINE_H
#define CAULK_ROUTINE_H

#include <stdint.h>

#include "trace/records.h"

enum { ROUTINE_SMALL_BYTES = 16384 };

/* These need the GIL. Each call that begins a phase is followed by routine_end, unless the optimizer fails. */
void routine_begin_backward(uint32_t site);
void routine_begin_optimizer(void);
void routine_end(enum phase phase);

#endif
