/* excerpt.h: copies of a trace that is still being written, for the executable to read. Needs the GIL. */
#ifndef CAULK_EXCERPT_H
#define CAULK_EXCERPT_H

#include "capture/cpython/internals.h"

/* Returns the bytes that `write` would have added to the trace, which is left as it is. Everything pending must have
 * been flushed. `write` returns false with an exception set. */
PyObject *excerpt_sequel(bool (*write)(PyObject *argument), PyObject *argument);
/* `cells` maps the file names of a notebook's cells to (name, source), both bytes. Returns the trace with those names,
 * and with the source of each cell that it mentions. */
PyObject *excerpt_name_cells(PyObject *trace, PyObject *cells);

#endif
