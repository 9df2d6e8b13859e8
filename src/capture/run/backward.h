/* backward.h: stands in for torch.autograd._engine_run_backward, through which backward() and grad() both go.
 *
 * It is a C function, so it adds no frame to a traceback, and torch.compile has nothing to trace. */
#ifndef CAULK_BACKWARD_H
#define CAULK_BACKWARD_H

#include "capture/cpython/internals.h"

/* A new reference. */
PyObject *backward_wrap(PyObject *original);

#endif
