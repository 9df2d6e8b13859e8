/* makers.h: the code in libraries that is known to make only one kind of block. */
#ifndef CAULK_MAKERS_H
#define CAULK_MAKERS_H

#include "capture/cpython/internals.h"
#include "trace/records.h"

/* Reads the calling thread's frames, up to the first that is not PyTorch's own. Needs no GIL. */
enum role makers_role(struct py_frame *top, const PyCodeObject *module_call);

#endif
