/* session.h: what an interactive session keeps on its own: past results and the last traceback.
 *
 * These roots come after the user's names, so that they get only what nothing of the user's keeps. Needs the GIL. */
#ifndef CAULK_SESSION_H
#define CAULK_SESSION_H

#include "capture/census/edges.h"

/* A zeroed one stands for no session. */
struct session {
    PyObject *owner;              /* a reference that keeps the rest alive */
    PyObject *shell;              /* IPython's, or NULL */
    PyObject *variables, *hidden; /* the session's namespace, and which of those the shell has put there */
    PyObject *places;             /* a tuple of (label, dict, key), looked up at each census */
};

/* Whether the shell, and not the user, has bound this variable to this object; or it is a name for the shell. */
bool session_owns(const struct session *session, const struct label *label, PyObject *object);
void session_results(const struct session *session, edge_visit *visit, void *context);
void session_places(const struct session *session, edge_visit *visit, void *context);

#endif
