#include "capture/cpython/internals.h"

#include "capture/device/counters.h"

/* Straight from the dicts: getattr on a module may import, or warn. */
static PyObject *member(const char *module_name, const char *name)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    return module && PyModule_Check(module) ? PyDict_GetItemString(PyModule_GetDict(module), name) : NULL;
}

/* A new reference, or NULL. `format` is "i" to pass the index, and NULL to pass nothing. */
static PyObject *call(const char *name, const char *format, unsigned index)
{
    PyObject *function = member("torch._C", name);
    if (!function || member("torch.cuda", "_initialized") != Py_True) return NULL;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    /* The answer is made of dicts, and making one could start a collection. */
    int was_collecting = PyGC_Disable();
    PyObject *result = PyObject_CallFunction(function, format, (int)index);
    if (was_collecting) PyGC_Enable();
    PyErr_Restore(type, value, traceback);
    return result;
}

static PyObject *entry(PyObject *dict, const char *key)
{
    return dict && PyDict_Check(dict) ? PyDict_GetItemString(dict, key) : NULL;
}

static uint64_t figure(PyObject *statistic, const char *key)
{
    PyObject *number = entry(statistic, key);
    int overflow;
    long long value = number && PyLong_Check(number) ? PyLong_AsLongLongAndOverflow(number, &overflow) : 0;
    return value > 0 ? (uint64_t)value : 0;
}

struct counters counters_of_cuda(unsigned index)
{
    PyObject *statistics = call("_cuda_memoryStats", "i", index);
    PyObject *allocated = entry(entry(statistics, "allocated_bytes"), "all");
    PyObject *reserved = entry(entry(statistics, "reserved_bytes"), "all");
    struct counters counters = {figure(allocated, "current"), figure(reserved, "current"), figure(allocated, "peak"),
                                figure(reserved, "peak")};
    Py_XDECREF(statistics);
    return counters;
}

uint64_t counters_pinned_host(void)
{
    PyObject *statistics = call("_cuda_hostMemoryStats", NULL, 0);
    /* Releases that have no "reserved" count the cache as allocated. */
    PyObject *held = entry(statistics, "reserved_bytes");
    uint64_t bytes = figure(held ? held : entry(statistics, "allocated_bytes"), "current");
    Py_XDECREF(statistics);
    return bytes;
}

double counters_fraction(unsigned index)
{
    /* In some releases the question makes that device the current one. */
    PyObject *current = call("_cuda_getDevice", NULL, 0);
    bool is_current = current && PyLong_Check(current) && PyLong_AsLong(current) == (long)index;
    PyObject *answer = is_current ? call("_cuda_getMemoryFraction", "i", index) : NULL;
    double fraction = answer && PyFloat_Check(answer) ? PyFloat_AS_DOUBLE(answer) : 1;
    Py_XDECREF(current);
    Py_XDECREF(answer);
    return fraction > 0 ? fraction : 1;
}
