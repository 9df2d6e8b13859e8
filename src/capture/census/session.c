#include "capture/census/session.h"

#include "base/util.h"
#include "capture/core/names.h"

bool session_owns(const struct session *session, const struct label *label, PyObject *object)
{
    if (object == session->shell && label->scope) return true;
    return session->hidden && label->edge == EDGE_GLOBAL && label->scope &&
           label->scope == shapes_module_name(session->variables) &&
           PyDict_GetItem(session->hidden, label->name) == object;
}

/* Out, _, __, ___ and _5. */
static bool is_result(PyObject *variable)
{
    char buffer[NAME_SIZE];
    const char *name = names_utf8(variable, buffer);
    return str_is(name, "Out") || (name[0] == '_' && !name[strspn(name, "_0123456789")]);
}

void session_results(const struct session *session, edge_visit *visit, void *context)
{
    if (!session->hidden) return;
    PyObject *name, *value;
    for (Py_ssize_t at = 0; PyDict_Next(session->hidden, &at, &name, &value);)
        if (PyUnicode_CheckExact(name) && is_result(name) && PyDict_GetItem(session->variables, name) == value)
            visit(&(struct label){.edge = EDGE_GLOBAL, .name = name}, value, context);
}

void session_places(const struct session *session, edge_visit *visit, void *context)
{
    for (Py_ssize_t i = 0; session->places && i < PyTuple_GET_SIZE(session->places); i++) {
        PyObject **place = ((PyTupleObject *)PyTuple_GET_ITEM(session->places, i))->ob_item;
        PyObject *value = PyDict_GetItem(place[1], place[2]);
        if (value) visit(&(struct label){.edge = EDGE_GLOBAL, .name = place[0]}, value, context);
    }
}
