/* backward.h: stands in for the autograd engine's run_backward, through which backward() and grad() both go.
 *
 * The method stays the same object, with the same name, and only the C function behind it changes. So there is no
 * frame for a traceback, and nothing for torch.compile to trace. */
#ifndef CAULK_BACKWARD_H
#define CAULK_BACKWARD_H

#include "capture/cpython/internals.h"

/* Both take the method as its class has it. False if that is not the kind of C function that it has always been. */
bool backward_hook(PyObject *descriptor);
void backward_unhook(PyObject *descriptor);

#endif
