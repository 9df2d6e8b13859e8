/* methods.h: the extension's functions for a program that watches itself. caulk/_engine.py is their only caller. */
#ifndef CAULK_METHODS_H
#define CAULK_METHODS_H

#include "capture/cpython/internals.h"

extern PyMethodDef api_methods[];

#endif
