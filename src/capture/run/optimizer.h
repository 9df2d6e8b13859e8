/* optimizer.h: the hooks that PyTorch calls around each optimizer's step.
 *
 * A compiled step is traced with its hooks, and a C function among them breaks the graph. The compiler finds what an
 * object does by reading its class's __call__, while the interpreter uses the class's slot. So the two can differ: the
 * compiler traces a function that does nothing, and a plain call still runs no Python frame. */
#ifndef CAULK_OPTIMIZER_H
#define CAULK_OPTIMIZER_H

#include "capture/cpython/internals.h"

/* A tuple of the hook before the step and the one after it. Their classes show `stand_in` as their __call__. */
PyObject *optimizer_hooks(PyObject *stand_in);

#endif
