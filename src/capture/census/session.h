/* session.h: what an interactive session keeps on its own: past results and the last traceback.
 *
 * These roots come after the user's names, so that they get only what nothing of the user's keeps. Needs the GIL. */
#ifndef CAULK_SESSION_H
#define CAULK_SESSION_H

#include "capture/census/edges.h"

/* `shell` is IPython's, or NULL. `variables` is the session's namespace, and `hidden` says which of them the shell has
 * put there. `places` is a tuple of (label, dict, key), looked up at each census. All are borrowed until the watch
 * ends. */
void session_describe(PyObject *shell, PyObject *variables, PyObject *hidden, PyObject *places);
/* Whether the shell, and not the user, has bound this variable to this object; or it is a name for the shell. */
bool session_owns(const struct label *label, PyObject *object);
PyObject *session_shell(void);
void session_results(edge_visit *visit, void *context);
void session_places(edge_visit *visit, void *context);

#endif
