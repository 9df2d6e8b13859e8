/* inputs.h: what the model that is running was called with. */
#ifndef CAULK_INPUTS_H
#define CAULK_INPUTS_H

#include "capture/cpython/internals.h"
#include "capture/ledger/dimensions.h"

/* The largest tensor among the arguments of the outermost module call that has any. It needs no GIL, and so does not
 * look into lists and dicts that another thread could change. */
struct dimensions inputs_of_model(struct py_frame *top);

#endif
