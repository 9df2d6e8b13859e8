/* names.h: Python's strings as UTF-8, and which files are the user's. Neither needs the GIL. */
#ifndef CAULK_NAMES_H
#define CAULK_NAMES_H

#include "capture/cpython/internals.h"

enum { NAME_SIZE = 1024 };

/* Fills out, which has NAME_SIZE bytes, and returns it. Longer text is cut, and what is no str gives "". */
const char *names_utf8(PyObject *string, char *out);

/* The folders of the standard library and of caulk. */
void names_set_libraries(PyObject *standard, PyObject *own);
/* This file is the user's wherever it lies. */
void names_set_script(PyObject *path);
/* The one rule, for `caulk fix` too. */
bool names_is_user_file(PyObject *path);

/* Plumbing only does as it is told: the standard library, generated code, PyTorch, NumPy and caulk. */
enum author { AUTHOR_PLUMBING, AUTHOR_PACKAGE, AUTHOR_USER };
enum author names_author(PyObject *path);

#endif
