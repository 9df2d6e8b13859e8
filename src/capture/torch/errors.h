/* errors.h: which errors mean that memory ran out. Needs the GIL. */
#ifndef CAULK_ERRORS_H
#define CAULK_ERRORS_H

#include "capture/cpython/internals.h"

enum shortage { SHORTAGE_NONE, SHORTAGE_ON_HOST, SHORTAGE_ON_DEVICE };

enum shortage errors_in_message(const char *message);
/* Of an exception, or of the string that one is about to be made from. Anything else is none. */
enum shortage errors_in(PyObject *error);

#endif
