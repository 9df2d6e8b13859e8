/* rules.h: the questions that go to an operator's rules in Python, which see its tensors as CPU tensors.
 *
 * Python is entered only before or after a kernel, never around it, so no allocation of the program's has a frame of
 * caulk's above it. */
#ifndef CAULK_CARD_VALUES_RULES_H
#define CAULK_CARD_VALUES_RULES_H

#include "card/values/call.h"

/* Takes the function that sets torch.compile's frame handler and returns the last one. */
void rules_init(PyObject *set_frame_handler);
/* Whether this thread is inside the rules, whose own operators must run as they are. */
bool rules_are_running(void);

/* Writes the call's results, with stand-ins for its missing inputs. False if the CPU cannot. */
bool rules_compute(struct call *call);
/* The length of the result, for a kernel that has yet to run. Negative if the CPU cannot tell. */
int64_t rules_count(struct call *call);
/* Records that the program's current line relies on a value that is not known. */
void rules_note_assumption(struct call *call);
/* Records where the program is. */
void rules_look_around(struct call *call);
/* Whether the address lies in a mapped file of weights. */
bool rules_is_checkpoint(struct call *call, const void *address);

#endif
