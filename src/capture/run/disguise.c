#include "capture/run/disguise.h"

#include <structmember.h>

struct disguised {
    PyObject base;
    vectorcallfunc hook;
};

static void release(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    type->tp_free(self);
    Py_DECREF(type);
}

PyObject *disguise(vectorcallfunc hook, PyObject *stand_in)
{
    PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(struct disguised, hook), READONLY}, {NULL}};
    PyType_Slot slots[] = {
        {Py_tp_call, (void *)PyVectorcall_Call}, {Py_tp_dealloc, (void *)release}, {Py_tp_members, members}, {0, NULL}};
    PyType_Spec spec = {"caulk._capture.Hook", sizeof(struct disguised), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_VECTORCALL, slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    if (!type) return NULL;
    /* Not as an attribute, which would change the slot too. */
    PyObject *self = PyDict_SetItemString(type->tp_dict, "__call__", stand_in) ? NULL : type->tp_alloc(type, 0);
    PyType_Modified(type);
    Py_DECREF(type);
    if (self) ((struct disguised *)self)->hook = hook;
    return self;
}
