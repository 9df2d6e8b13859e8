/* disguise.h: hides an optimizer hook from torch.compile.
 *
 * A compiled optimizer step is traced with its hooks, and a C function among them breaks the graph. The compiler finds
 * what an object does by reading its class's __call__, while the interpreter uses the class's slot. So the two can
 * differ: the compiler traces a function that does nothing, and a plain call still runs no Python frame. */
#ifndef CAULK_DISGUISE_H
#define CAULK_DISGUISE_H

#include "capture/cpython/internals.h"

/* A callable that runs the hook, and whose class shows the stand-in as its __call__. */
PyObject *disguise(vectorcallfunc hook, PyObject *stand_in);

#endif
