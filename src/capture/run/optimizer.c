#include "capture/run/optimizer.h"

#include <structmember.h>

#include "capture/run/phase.h"
#include "capture/run/steps.h"
#include "capture/run/stop.h"

struct hook_object {
    PyObject base;
    vectorcallfunc hook;
};

static void release(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *make_hook(vectorcallfunc hook, PyObject *stand_in)
{
    PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(struct hook_object, hook), READONLY},
                             {NULL}};
    PyType_Slot slots[] = {
        {Py_tp_call, (void *)PyVectorcall_Call}, {Py_tp_dealloc, (void *)release}, {Py_tp_members, members}, {0, NULL}};
    PyType_Spec spec = {"caulk._capture.Hook", sizeof(struct hook_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_VECTORCALL, slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    if (!type) return NULL;
    /* Not as an attribute, which would change the slot too. */
    PyObject *self = PyDict_SetItemString(type->tp_dict, "__call__", stand_in) ? NULL : type->tp_alloc(type, 0);
    PyType_Modified(type);
    Py_DECREF(type);
    if (self) ((struct hook_object *)self)->hook = hook;
    return self;
}

static PyObject *before_step(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords)
{
    (void)self, (void)args, (void)count, (void)keywords;
    phase_begin_optimizer();
    Py_RETURN_NONE;
}

static PyObject *after_step(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords)
{
    (void)self, (void)args, (void)count, (void)keywords;
    if (phase_end_optimizer()) Py_RETURN_NONE;
    capture_run(steps_after_optimizer, NULL);
    stop_if_due();
    Py_RETURN_NONE;
}

PyObject *optimizer_hooks(PyObject *stand_in)
{
    PyObject *before = make_hook(before_step, stand_in);
    return before ? Py_BuildValue("NN", before, make_hook(after_step, stand_in)) : NULL;
}
