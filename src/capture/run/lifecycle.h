/* lifecycle.h: the start of watching in one process, and forks. Needs the GIL. */
#ifndef CAULK_LIFECYCLE_H
#define CAULK_LIFECYCLE_H

#include "capture/cpython/internals.h"

/* `is_own` says that the program has started the watch itself, so that this process is the main one. */
void lifecycle_start(const char *folder, const char *command, bool is_own);
/* False, with the exception set, if `make_specimens` raises one. */
bool lifecycle_attach(const char *torch_version, PyObject *make_specimens);
/* In the child, which begins a trace of its own. */
void lifecycle_forked(void);

#endif
