/* module.c: the extension's Python face. caulk/_boot/caulk_start.py calls these, and api/methods.c has the rest. */
#include "capture/core/names.h"

#include "base/lasting.h"
#include "capture/api/methods.h"
#include "capture/core/installed.h"
#include "capture/core/watch.h"
#include "capture/run/backward.h"
#include "capture/run/disguise.h"
#include "capture/run/hooks.h"
#include "capture/run/lifecycle.h"
#include "capture/run/safe_point.h"
#include "capture/run/sources.h"
#include "capture/run/stop.h"

static PyObject *set_libraries(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *standard, *own;
    if (!PyArg_ParseTuple(args, "UU", &standard, &own)) return NULL;
    names_set_libraries(standard, own);
    Py_RETURN_NONE;
}

static PyObject *is_user_file(PyObject *module, PyObject *path)
{
    (void)module;
    bool is_user = names_is_user_file(path);
    /* A watch must find the extension as it was loaded. */
    if (!watch.folder) installed_forget();
    return PyBool_FromLong(is_user);
}

static PyObject *start(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *folder, *command, *script;
    if (!PyArg_ParseTuple(args, "UUU", &folder, &command, &script)) return NULL;
    if (watch.folder) return PyErr_Format(PyExc_RuntimeError, "this process is being watched already");
    char first[NAME_SIZE], second[NAME_SIZE];
    names_set_script(names_utf8(script, first));
    lifecycle_start(names_utf8(folder, first), names_utf8(command, second));
    Py_RETURN_NONE;
}

static PyObject *attach(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *version, *make_specimens;
    if (!PyArg_ParseTuple(args, "UO", &version, &make_specimens)) return NULL;
    char text[NAME_SIZE];
    return lifecycle_attach(names_utf8(version, text), make_specimens) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *fail(PyObject *module, PyObject *why)
{
    (void)module;
    char text[NAME_SIZE];
    watch_fail(names_utf8(why, text));
    watch_flush();
    Py_RETURN_NONE;
}

static HOT_CODE PyObject *before_optimizer(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords)
{
    (void)self, (void)args, (void)count, (void)keywords;
    hooks_set_phase(PHASE_OPTIMIZER);
    hooks_in_optimizer = true;
    Py_RETURN_NONE;
}

static HOT_CODE PyObject *after_optimizer(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords)
{
    (void)self, (void)args, (void)count, (void)keywords;
    hot_prefetch_step();
    hooks_set_phase(PHASE_FORWARD);
    hooks_in_optimizer = false;
    safe_point_run(sources_optimizer_stepped);
    stop_if_due();
    Py_RETURN_NONE;
}

static PyObject *optimizer_hooks(PyObject *module, PyObject *stand_in)
{
    (void)module;
    PyObject *before = disguise(before_optimizer, stand_in);
    return before ? Py_BuildValue("NN", before, disguise(after_optimizer, stand_in)) : NULL;
}

static PyObject *hook_backward(PyObject *module, PyObject *method)
{
    (void)module;
    return backward_hook(method) ? Py_NewRef(Py_None) : PyErr_Format(PyExc_TypeError, "cannot hook %R", method);
}

static PyObject *unhook_backward(PyObject *module, PyObject *method)
{
    (void)module;
    backward_unhook(method);
    Py_RETURN_NONE;
}

static PyObject *forked(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    lifecycle_forked();
    Py_RETURN_NONE;
}

static PyObject *finish(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    lifecycle_finish();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"set_libraries", set_libraries, METH_VARARGS, "set_libraries(standard_library, caulk_package)"},
    {"is_user_file", is_user_file, METH_O, "Whether the file at this absolute path is the user's, and no library's."},
    {"start", start, METH_VARARGS, "start(trace_folder, command, script)"},
    {"attach", attach, METH_VARARGS, "attach(torch_version, make_specimens)"},
    {"fail", fail, METH_O, "Turns watching off, with one line of warning."},
    {"optimizer_hooks", optimizer_hooks, METH_O, "The pre and post hook. torch.compile sees the argument instead."},
    {"hook_backward", hook_backward, METH_O, "Takes the run_backward of the autograd engine's class."},
    {"unhook_backward", unhook_backward, METH_O, "Takes the same."},
    {"forked", forked, METH_NOARGS, "Begins a forked child's own trace."},
    {"finish", finish, METH_NOARGS, "Ends the trace."},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__capture(void)
{
    static LASTING PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "caulk._capture", .m_size = -1,
                                             .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddFunctions(module, api_methods)) Py_CLEAR(module);
    return module;
}
