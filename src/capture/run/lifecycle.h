/* lifecycle.h: the start and end of watching in one process, and forks. Needs the GIL. */
#ifndef CAULK_LIFECYCLE_H
#define CAULK_LIFECYCLE_H

#include "capture/cpython/internals.h"

void lifecycle_start(const char *folder, const char *command);
/* False, with the exception set, if `make_specimens` raises one. */
bool lifecycle_attach(const char *torch_version, PyObject *make_specimens);
/* In the child. It keeps the ledger, whose blocks it has inherited, and begins a trace of its own. */
void lifecycle_forked(void);
/* Writes the record of an ending by this exception; anything else stands for none. */
void lifecycle_write_ending(PyObject *exception);
/* Runs among the atexit handlers. No hook touches Python afterwards. */
void lifecycle_finish(void);

#endif
