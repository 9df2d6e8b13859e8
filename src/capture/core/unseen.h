/* unseen.h: runs Python code of caulk's inside the program. */
#ifndef CAULK_UNSEEN_H
#define CAULK_UNSEEN_H

#include "capture/cpython/internals.h"

/* The program's collector, debugger, profiler and compiler see nothing of the call. It gives NULL with no exception
 * set, and passes on to the program what a signal's handler raised meanwhile. Needs the GIL. */
PyObject *unseen_call(PyObject *(*call)(const void *context), const void *context);
/* Also for a child that another thread has forked during such a call, which never ends there. */
void unseen_resume_collector(void);

#endif
