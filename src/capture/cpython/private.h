/* private.h: includes CPython's internal headers. It comes first in the files of this folder, and nowhere else. */
#ifndef CAULK_CPYTHON_PRIVATE_H
#define CAULK_CPYTHON_PRIVATE_H

#define Py_BUILD_CORE_MODULE 1
#include <Python.h>
#include <frameobject.h>
#include <opcode.h>

#if PY_MINOR_VERSION < 10 || PY_MINOR_VERSION > 14 || defined(Py_GIL_DISABLED)
#error "caulk supports CPython 3.10 to 3.14, with the GIL"
#endif

#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "capture/cpython/internals.h"

#endif
