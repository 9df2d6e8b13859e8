#include "capture/run/disguise.h"

struct disguised {
    PyObject base;
    PyObject *hook;
};

static PyObject *call(PyObject *self, PyObject *args, PyObject *keywords)
{
    (void)args, (void)keywords;
    return PyObject_CallNoArgs(((struct disguised *)self)->hook);
}

static void release(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(((struct disguised *)self)->hook);
    type->tp_free(self);
    Py_DECREF(type);
}

PyObject *disguise(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *hook, *stand_in;
    if (!PyArg_ParseTuple(args, "OO", &hook, &stand_in)) return NULL;
    PyType_Slot slots[] = {{Py_tp_call, (void *)call}, {Py_tp_dealloc, (void *)release}, {0, NULL}};
    PyType_Spec spec = {"caulk._capture.Hook", sizeof(struct disguised), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    if (!type) return NULL;
    /* Not as an attribute, which would change the slot too. */
    PyObject *self = PyDict_SetItemString(type->tp_dict, "__call__", stand_in) ? NULL : type->tp_alloc(type, 0);
    PyType_Modified(type);
    Py_DECREF(type);
    if (self) ((struct disguised *)self)->hook = Py_NewRef(hook);
    return self;
}
