/* inspect.h: the census behind `caulk.census` and `caulk.why`. Needs the GIL. */
#ifndef CAULK_INSPECT_H
#define CAULK_INSPECT_H

#include "capture/run/capture.h"

/* Writes one full census. `box` is a list that is empty, or has the object to ask about; it does not count as holding
 * that. False with an exception set. */
bool inspect_write(struct capture *capture, PyObject *box);

#endif
