#include "capture/api/methods.h"

#include "capture/api/adopt.h"
#include "capture/api/excerpt.h"
#include "capture/api/inspect.h"
#include "capture/api/reset.h"
#include "capture/census/session.h"
#include "capture/core/got.h"
#include "capture/core/names.h"
#include "capture/core/watch.h"
#include "capture/ledger/native.h"
#include "capture/ledger/spans.h"
#include "capture/run/identity.h"
#include "capture/run/lifecycle.h"
#include "capture/run/safe_point.h"
#include "capture/run/steps.h"
#include "capture/run/stop.h"

/* What the session's roots borrow. */
static PyObject *session;

static PyObject *is_in_use(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyBool_FromLong(watch.folder != NULL);
}

static PyObject *prepare(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    if (watch.folder) return PyErr_Format(PyExc_RuntimeError, "this process is being watched already");
    if (!reset_extension()) return PyErr_NoMemory();
    identity_watch_self();
    Py_RETURN_NONE;
}

static PyObject *stop(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    atomic_store(&watch_is_on, false);
    /* This ends line tracing, and lets go of the probes' references. */
    steps_forget();
    native_stop();
    got_revert_all();
    PyObject *described = session;
    reset_extension();
    Py_XDECREF(described);
    Py_RETURN_NONE;
}

static PyObject *describe_session(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *shell, *variables, *hidden, *places, *label, *owner, *key;
    if (!PyArg_ParseTuple(args, "OO!O!O!", &shell, &PyDict_Type, &variables, &PyDict_Type, &hidden, &PyTuple_Type,
                          &places))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(places); i++)
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(places, i), "UO!U", &label, &PyDict_Type, &owner, &key)) return NULL;
    session_describe(shell == Py_None ? NULL : shell, variables, hidden, places);
    Py_XSETREF(session, Py_NewRef(args));
    Py_RETURN_NONE;
}

static PyObject *find_devices(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return adopt_find_devices();
}

static PyObject *adopt(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *probes;
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &probes)) return NULL;
    adopt_storages(probes);
    Py_RETURN_NONE;
}

static PyObject *step(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    safe_point_run(steps_mark);
    stop_if_due();
    Py_RETURN_NONE;
}

static PyObject *halt(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    stop_halt();
}

static PyObject *enter_phase(PyObject *module, PyObject *name)
{
    (void)module;
    char text[NAME_SIZE];
    if (!watching()) Py_RETURN_NONE;
    /* The time tells this watch's spans from those of an earlier one, or of the parent process. */
    return Py_BuildValue("KI", (unsigned long long)watch.process.started_us, spans_enter(names_utf8(name, text)));
}

static PyObject *leave_phase(PyObject *module, PyObject *args)
{
    (void)module;
    unsigned long long started_us;
    unsigned number;
    if (!PyArg_ParseTuple(args, "KI", &started_us, &number)) return NULL;
    if (watching() && started_us == watch.process.started_us) spans_leave(number);
    Py_RETURN_NONE;
}

/* Returns the trace's path, its size, and the bytes that `write` adds to a copy of that much of it. All three are taken
 * without letting go of the GIL, and so belong together. */
static PyObject *take_excerpt(void (*catch_up)(void), bool (*write)(PyObject *), PyObject *argument)
{
    if (!watch.folder) return PyErr_Format(PyExc_RuntimeError, "nothing is watching this process");
    safe_point_run(catch_up);
    /* After a fault, this still records it. */
    watch_flush();
    if (watch.writer.pending.count || watch.writer.pending.failed)
        return PyErr_Format(PyExc_OSError, "cannot write the trace %s", watch.writer.path);
    unsigned long long size = watch.writer.size;
    PyObject *sequel = excerpt_sequel(write, argument);
    return sequel ? Py_BuildValue("NKN", PyUnicode_DecodeFSDefault(watch.writer.path), size, sequel) : NULL;
}

static bool write_nothing(PyObject *unused)
{
    (void)unused;
    return true;
}

static PyObject *so_far(PyObject *module, PyObject *unused)
{
    (void)module;
    return take_excerpt(steps_finish, write_nothing, unused);
}

static bool write_ending(PyObject *exception)
{
    lifecycle_write_ending(exception);
    return true;
}

static PyObject *as_ended(PyObject *module, PyObject *exception)
{
    (void)module;
    return take_excerpt(steps_finish, write_ending, exception);
}

static PyObject *inspect(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *box;
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &box)) return NULL;
    if (!watching()) return PyErr_Format(PyExc_RuntimeError, "watching has stopped in this process");
    return take_excerpt(steps_flush, inspect_write, box);
}

static PyObject *name_cells(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *trace, *cells;
    return PyArg_ParseTuple(args, "SO!", &trace, &PyDict_Type, &cells) ? excerpt_name_cells(trace, cells) : NULL;
}

PyMethodDef api_methods[] = {
    {"is_in_use", is_in_use, METH_NOARGS, "Whether start() has been called, and stop() has not."},
    {"prepare", prepare, METH_NOARGS, "Before start(), for a watch that is to end before the process does."},
    {"stop", stop, METH_NOARGS, "After prepare(): removes the hooks, and forgets and releases everything."},
    {"describe_session", describe_session, METH_VARARGS, "describe_session(shell, variables, hidden, places)"},
    {"find_devices", find_devices, METH_NOARGS, "A tensor or storage on each device that is in use."},
    {"adopt", adopt, METH_VARARGS, "adopt(probes): enters older storages into the ledger."},
    {"step", step, METH_NOARGS, "Ends a step."},
    {"halt", halt, METH_NOARGS, "Ends this process's part in a job that is being cut short. It never returns."},
    {"enter_phase", enter_phase, METH_O, "Returns the arguments of leave_phase, or None."},
    {"leave_phase", leave_phase, METH_VARARGS, "Ends a named phase."},
    {"so_far", so_far, METH_NOARGS, "An excerpt: the trace's path, its size, and what to append to a copy."},
    {"as_ended", as_ended, METH_O, "as_ended(exception): an excerpt that ends here."},
    {"inspect", inspect, METH_VARARGS, "inspect(box): an excerpt whose last census is about the object in the list."},
    {"name_cells", name_cells, METH_VARARGS, "name_cells(trace, cells): the trace with a notebook's cells named."},
    {NULL, NULL, 0, NULL},
};
