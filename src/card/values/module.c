/* module.c: the Python face of the simulated card's values. python/caulk/card/operators.py calls these. */
#include "card/values/kernels.h"

#include <dlfcn.h>

#include "base/util.h"
#include "card/values/allocators.h"
#include "card/values/budget.h"
#include "card/values/lineage.h"
#include "card/values/on_card.h"
#include "card/values/rules.h"

static PyObject *refuse(const char *what)
{
    return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_RuntimeError, "%s", what);
}

static bool join_card(void)
{
    bool (**copier)(void *, const void *, size_t);
    void (**on_launch)(void);
    uint64_t (*used)(void);
    *(void **)&copier = dlsym(RTLD_DEFAULT, "caulk_card_copier");
    *(void **)&on_launch = dlsym(RTLD_DEFAULT, "caulk_card_on_launch");
    *(void **)&used = dlsym(RTLD_DEFAULT, "caulk_card_used");
    if (!copier || !on_launch || !used) return false;
    budget_init(used);
    *copier = on_card_copy;
    *on_launch = on_card_launch;
    return true;
}

static PyObject *start(PyObject *module, PyObject *args)
{
    (void)module;
    const char *empty, *taking;
    PyObject *on_host, *on_card, *call, *set_frame_handler;
    if (!PyArg_ParseTuple(args, "sOOsOO", &empty, &on_host, &on_card, &taking, &call, &set_frame_handler)) return NULL;
    const char *lacking = abi_load();
    if (lacking) return PyErr_Format(PyExc_RuntimeError, "it lacks %s", lacking);
    if (!kernels_find_place(BACKEND_HOST, empty, on_host) || !kernels_find_place(BACKEND_CARD, empty, on_card))
        return refuse("its dispatcher is laid out in an unknown way");
    if (!kernels_check_arguments(taking, call)) return refuse("it passes arguments in an unknown way");
    states_init();
    rules_init(set_frame_handler);
    if (!allocators_install()) return refuse("its allocators are laid out in an unknown way");
    return join_card() ? Py_NewRef(Py_None)
                       : refuse("the card's library is not loaded: LD_PRELOAD was changed or ignored");
}

static PyObject *wrap(PyObject *module, PyObject *args)
{
    (void)module;
    const char *name, *overload;
    int on_card;
    struct op op = {0};
    if (!PyArg_ParseTuple(args, "sspOIIII", &name, &overload, &on_card, &op.rules, &op.arguments, &op.results,
                          &op.written, &op.traits))
        return NULL;
    return PyBool_FromLong(kernels_wrap(on_card ? BACKEND_CARD : BACKEND_HOST, name, overload, op));
}

static PyObject *affords(PyObject *module, PyObject *number)
{
    (void)module;
    double multiplications = PyFloat_AsDouble(number);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(budget_allows(budget_cost(0, 0, to_u64(multiplications)), true));
}

static PyObject *give_up_weights(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    budget_give_up_weights();
    Py_RETURN_NONE;
}

static PyObject *trace_lineage(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    lineage_start();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"start", start, METH_VARARGS,
     "start(operator_without_kernels, give_it_cpu, give_it_cuda, operator_for_specimens, call_it, set_frame_handler)"},
    {"wrap", wrap, METH_VARARGS, "wrap(name, overload, on_card, rules, arguments, results, written, traits)"},
    {"affords", affords, METH_O, "Whether an operator with this many multiplications is to be computed."},
    {"give_up_weights", give_up_weights, METH_NOARGS, "Makes all matrices unknown from now on."},
    {"trace_lineage", trace_lineage, METH_NOARGS, "Makes each stand-in depend on how its tensor was made."},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__values(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "caulk.card._values", .m_size = -1,
                                     .m_methods = functions};
    static const struct {
        const char *name;
        enum trait trait;
    } traits[] = {
        {"OVERWRITES", TRAIT_OVERWRITES}, {"PATCHES", TRAIT_PATCHES}, {"RANDOM", TRAIT_RANDOM},
        {"GATHERS", TRAIT_GATHERS},       {"COUNTS", TRAIT_COUNTS},   {"CHOOSES", TRAIT_CHOOSES},
        {"READS", TRAIT_READS},           {"SHARED", TRAIT_SHARED},   {"MAKES_DATA", TRAIT_MAKES_DATA},
    };
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < COUNT_OF(traits); i++)
        if (PyModule_AddIntConstant(module, traits[i].name, traits[i].trait)) Py_CLEAR(module);
    return module;
}
