/* lifecycle.h: the start and end of watching in one process, and forks. Needs the GIL. */
#ifndef CAULK_LIFECYCLE_H
#define CAULK_LIFECYCLE_H

#include "capture/cpython/internals.h"

void lifecycle_start(const char *folder, const char *command);
/* `specimens` is a list of sets of them. */
void lifecycle_attach(const char *torch_version, PyObject *specimens);
/* In the child. It keeps the ledger, whose blocks it has inherited, and begins a trace of its own. */
void lifecycle_forked(void);
/* Writes the record of an ending by this exception; anything else stands for none. */
void lifecycle_write_ending(PyObject *exception);
/* Runs among the atexit handlers. No hook touches Python afterwards. */
void lifecycle_finish(void);

#endif
