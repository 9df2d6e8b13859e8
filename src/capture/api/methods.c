#include "capture/api/methods.h"

#include "capture/api/adopt.h"
#include "capture/api/excerpt.h"
#include "capture/api/inspect.h"
#include "capture/core/names.h"
#include "capture/run/ending.h"
#include "capture/run/review.h"
#include "capture/run/steps.h"
#include "capture/run/stop.h"

/* NULL unless one is running. */
static struct capture *watching(void)
{
    return capture_current && recorder_is_on(&capture_current->recorder) ? capture_current : NULL;
}

static PyObject *is_in_use(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyBool_FromLong(capture_current != NULL);
}

static PyObject *stop(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    capture_stop();
    Py_RETURN_NONE;
}

static PyObject *folder(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyBytes_FromString(capture_current ? text_str(&capture_current->recorder.folder) : "");
}

static PyObject *leave(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    ending_leave();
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
    if (!capture_current) Py_RETURN_NONE;
    PyObject *earlier = capture_current->session.owner;
    capture_current->session =
        (struct session){Py_NewRef(args), shell == Py_None ? NULL : shell, variables, hidden, places};
    Py_XDECREF(earlier);
    Py_RETURN_NONE;
}

static PyObject *find_devices(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return watching() ? adopt_find_devices(&capture_current->recorder) : PyList_New(0);
}

static PyObject *adopt(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *probes;
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &probes)) return NULL;
    struct capture *capture = watching();
    if (!capture) Py_RETURN_NONE;
    uint64_t start_us = thread_time_us();
    adopt_storages(&capture->ledger, &capture->recorder, probes);
    capture_note_pause(capture, thread_time_us() - start_us);
    Py_RETURN_NONE;
}

static PyObject *step(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    capture_run(steps_mark, NULL);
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
    struct capture *capture = watching();
    if (!capture) Py_RETURN_NONE;
    unsigned number =
        spans_enter(&capture->spans, &capture->ledger.peak, &capture->recorder.writer, names_utf8(name, text));
    /* The time tells this watch's spans from those of an earlier one, or of the parent process. */
    return Py_BuildValue("KI", (unsigned long long)capture->recorder.process.started_us, number);
}

static PyObject *leave_phase(PyObject *module, PyObject *args)
{
    (void)module;
    unsigned long long started_us;
    unsigned number;
    if (!PyArg_ParseTuple(args, "KI", &started_us, &number)) return NULL;
    struct capture *capture = watching();
    if (capture && started_us == capture->recorder.process.started_us)
        spans_leave(&capture->spans, &capture->ledger.peak, number);
    Py_RETURN_NONE;
}

static void finish_steps(struct capture *capture, void *unused)
{
    (void)unused;
    review_finish(capture);
}

static void flush(struct capture *capture, void *unused)
{
    (void)unused;
    review_flush(capture);
}

static PyObject *take_excerpt(void (*catch_up)(struct capture *, void *), excerpt_writer *write, PyObject *argument)
{
    capture_run(catch_up, NULL);
    struct capture *capture = capture_hold();
    PyObject *excerpt = capture ? excerpt_take(capture, write, argument)
                                : PyErr_Format(PyExc_RuntimeError, "nothing is watching this process");
    capture_release(capture);
    return excerpt;
}

static bool write_nothing(struct capture *capture, PyObject *unused)
{
    (void)capture, (void)unused;
    return true;
}

static PyObject *so_far(PyObject *module, PyObject *unused)
{
    (void)module;
    return take_excerpt(finish_steps, write_nothing, unused);
}

static bool write_ending(struct capture *capture, PyObject *exception)
{
    ending_write(capture, exception);
    return true;
}

static PyObject *as_ended(PyObject *module, PyObject *exception)
{
    (void)module;
    return take_excerpt(finish_steps, write_ending, exception);
}

static PyObject *inspect(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *box;
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &box)) return NULL;
    if (!watching()) return PyErr_Format(PyExc_RuntimeError, "watching has stopped in this process");
    return take_excerpt(flush, inspect_write, box);
}

static PyObject *name_cells(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *trace, *cells;
    return PyArg_ParseTuple(args, "SO!", &trace, &PyDict_Type, &cells) ? excerpt_name_cells(trace, cells) : NULL;
}

PyMethodDef api_methods[] = {
    {"is_in_use", is_in_use, METH_NOARGS, "Whether start() has been called, and stop() has not."},
    {"stop", stop, METH_NOARGS, "Removes the hooks, and releases everything."},
    {"folder", folder, METH_NOARGS, "Where the trace is written, as bytes."},
    {"leave", leave, METH_NOARGS, "Ends the trace of `caulk attach`."},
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
