/* names.h: Python's strings as UTF-8, and which files are the user's. Neither needs the GIL. */
#ifndef CAULK_NAMES_H
#define CAULK_NAMES_H

#include "capture/cpython/internals.h"

enum { NAME_SIZE = 1024 };

/* Fills out, which has NAME_SIZE bytes, and returns it. Longer text is cut, and what is no str gives "". */
const char *names_utf8(PyObject *string, char *out);

/* Files under this folder belong to a library. */
void names_add_library(const char *folder);
/* This file is the user's wherever it lies. */
void names_set_script(const char *path);
bool names_is_user_file(PyObject *path);

#endif
