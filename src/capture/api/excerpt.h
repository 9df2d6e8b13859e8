/* excerpt.h: copies of a trace that is still being written, for the executable to read. Needs the GIL. */
#ifndef CAULK_EXCERPT_H
#define CAULK_EXCERPT_H

#include "capture/run/capture.h"

/* False with an exception set. */
typedef bool excerpt_writer(struct capture *capture, PyObject *argument);

/* Returns the trace's path, its size, and the bytes that `write` would have added to it; the trace is left as it is.
 * All three are taken without letting go of the GIL, and so belong together. */
PyObject *excerpt_take(struct capture *capture, excerpt_writer *write, PyObject *argument);
/* `cells` maps the file names of a notebook's cells to (name, source), both bytes. Returns the trace with those names,
 * and with the source of each cell that it mentions. */
PyObject *excerpt_name_cells(PyObject *trace, PyObject *cells);

#endif
