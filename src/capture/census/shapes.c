#include "capture/census/shapes.h"

#include "base/util.h"
#include "capture/core/names.h"
#include "capture/torch/layout.h"
#include "trace/records.h"

enum { SHAPE_CACHE = 4096, GC_HEADER = 16 };

static PyObject *name_key, *file_key, *module_key, *sizeof_key, *tell_key, *maxlen_key;

bool shapes_init(void)
{
    return (name_key = PyUnicode_InternFromString("__name__")) && (file_key = PyUnicode_InternFromString("__file__")) &&
           (module_key = PyUnicode_InternFromString("__module__")) &&
           (sizeof_key = PyUnicode_InternFromString("__sizeof__")) && (tell_key = PyUnicode_InternFromString("tell")) &&
           (maxlen_key = PyUnicode_InternFromString("maxlen"));
}

PyObject *shapes_module_name(PyObject *globals)
{
    PyObject *name = PyDict_GetItem(globals, name_key);
    return name && PyUnicode_CheckExact(name) ? name : NULL;
}

PyObject *shapes_module_file(PyObject *globals)
{
    return PyDict_GetItem(globals, file_key);
}

bool shapes_is_user_module(PyObject *globals)
{
    PyObject *file = shapes_module_file(globals);
    if (file) return names_is_user_file(file) && PyUnicode_FindChar(file, '/', 0, PY_SSIZE_T_MAX, 1) >= 0;
    PyObject *name = shapes_module_name(globals);
    return name && PyUnicode_CompareWithASCIIString(name, "__main__") == 0;
}

PyObject *shapes_class_module(PyTypeObject *type)
{
    if (!(type->tp_flags & Py_TPFLAGS_HEAPTYPE) || !type->tp_dict) return NULL;
    PyObject *name = PyDict_GetItem(type->tp_dict, module_key);
    return name && PyUnicode_CheckExact(name) ? name : NULL;
}

static PyObject *globals_of_class(PyTypeObject *type)
{
    PyObject *name = shapes_class_module(type), *module = name ? PyDict_GetItem(PyImport_GetModuleDict(), name) : NULL;
    return module && PyModule_Check(module) ? PyModule_GetDict(module) : NULL;
}

bool shapes_is_user_class(PyTypeObject *type)
{
    PyObject *globals = globals_of_class(type);
    return globals && shapes_is_user_module(globals);
}

static bool is_package_class(PyTypeObject *type)
{
    PyObject *globals = globals_of_class(type);
    return globals && names_author(shapes_module_file(globals)) == AUTHOR_PACKAGE;
}

static bool derives(PyTypeObject *type, PyTypeObject *base)
{
    return base && PyType_IsSubtype(type, base);
}

static bool derives_by_name(const PyTypeObject *type, const char *name)
{
    for (; type; type = type->tp_base)
        if (str_is(type->tp_name, name)) return true;
    return false;
}

static bool is_inert(PyTypeObject *type)
{
    PyTypeObject *const inert[] = {&PyCode_Type,        &PyGetSetDescr_Type,  &PyMemberDescr_Type,
                                   &PyMethodDescr_Type, &PyWrapperDescr_Type, &PyClassMethodDescr_Type,
                                   &PyRange_Type,       &PyBaseObject_Type,   &_PyWeakref_RefType,
                                   Py_TYPE(Py_None),    &PyBool_Type};
    for (size_t i = 0; i < COUNT_OF(inert); i++)
        if (type == inert[i]) return true;
    return false;
}

static bool is_buffer(const PyTypeObject *type)
{
    return str_is(type->tp_name, "array.array") || str_is(type->tp_name, "_io.BytesIO") ||
           str_is(type->tp_name, "_io.StringIO");
}

static enum form form_of(PyTypeObject *type)
{
    if (is_inert(type)) return FORM_INERT;
    if (type == &PyLong_Type || type == &PyFloat_Type || type == &PyComplex_Type ||
        derives_by_name(type, "numpy.number"))
        return FORM_NUMBER;
    if (type == &PyUnicode_Type || type == &PyBytes_Type || type == &PyByteArray_Type || is_buffer(type))
        return FORM_TEXT;
    if (derives(type, &PyDict_Type)) return FORM_DICT;
    if (derives(type, &PyList_Type)) return FORM_LIST;
    if (derives(type, &PyTuple_Type)) return FORM_TUPLE;
    if (derives(type, &PySet_Type) || derives(type, &PyFrozenSet_Type)) return FORM_SET;
    if (derives(type, &PyType_Type)) return FORM_CLASS;
    if (derives(type, &PyModule_Type)) return FORM_MODULE;
    if (type == &PyFunction_Type) return FORM_FUNCTION;
    if (type == &PyFrame_Type || type == &PyGen_Type || type == &PyCoro_Type || type == &PyAsyncGen_Type)
        return FORM_FRAME;
    if (derives_by_name(type, "collections.deque")) return FORM_DEQUE;
    if (str_is(type->tp_name, "functools._lru_cache_wrapper")) return FORM_LRU_CACHE;
    if (derives_by_name(type, "numpy.ndarray")) return FORM_ARRAY;
    if (layout.reads_tensors && derives(type, layout.tensor_type)) return FORM_TENSOR;
    if (layout.reads_tensors && derives(type, layout.storage_type)) return FORM_STORAGE;
    if (layout.reads_graphs &&
        (derives(type, layout.context_type) || type->tp_traverse == layout.node_wrapper_traverse))
        return FORM_NODE;
    return FORM_INSTANCE;
}

/* An instance with fields of its own in C, which is no part of the standard library's core. */
static bool is_opaque(PyTypeObject *type)
{
    return derives_by_name(type, "pybind11_object") || !(type->tp_flags & Py_TPFLAGS_HAVE_GC);
}

static unsigned flags_of(PyTypeObject *type, enum form form)
{
    static const unsigned by_form[] = {
        [FORM_TEXT] = GROUP_BLOB,           [FORM_DICT] = GROUP_CONTAINER,
        [FORM_LIST] = GROUP_CONTAINER,      [FORM_TUPLE] = GROUP_CONTAINER,
        [FORM_SET] = GROUP_CONTAINER,       [FORM_DEQUE] = GROUP_CONTAINER,
        [FORM_LRU_CACHE] = GROUP_CONTAINER, [FORM_FUNCTION] = GROUP_FUNCTION,
        [FORM_FRAME] = GROUP_FRAME,         [FORM_CLASS] = GROUP_CLASS,
        [FORM_ARRAY] = GROUP_ARRAY,         [FORM_TENSOR] = GROUP_TENSOR,
        [FORM_STORAGE] = GROUP_TENSOR,      [FORM_NODE] = 0,
    };
    unsigned flags = by_form[form];
    if (type == &PyLong_Type) flags |= GROUP_BLOB;
    if (shapes_is_user_class(type)) flags |= GROUP_USER;
    if (is_package_class(type)) flags |= GROUP_LIBRARY;
    if (derives(type, layout.module_type)) flags |= GROUP_MODULE;
    if (derives(type, layout.optimizer_type)) flags |= GROUP_OPTIMIZER;
    if (derives(type, layout.parameter_type)) flags |= GROUP_PARAMETER;
    if (derives(type, layout.context_type)) flags |= GROUP_CONTEXT;
    if (type->tp_flags & Py_TPFLAGS_BASE_EXC_SUBCLASS) flags |= GROUP_EXCEPTION;
    if (type == &PyTraceBack_Type) flags |= GROUP_FRAME;
    if (form == FORM_INSTANCE && is_opaque(type)) flags |= GROUP_OPAQUE;
    return flags;
}

/* Only the standard library's own are called: they are known to just read a field. */
static PyCFunction buffer_size_of(PyTypeObject *type)
{
    if (!is_buffer(type) && !str_starts(type->tp_name, "_io.Buffered") && !str_is(type->tp_name, "collections.deque") &&
        !str_is(type->tp_name, "collections.OrderedDict"))
        return NULL;
    /* A StringIO does not say how large it is, but whoever fills one stays at its end. */
    PyObject *method = _PyType_Lookup(type, str_is(type->tp_name, "_io.StringIO") ? tell_key : sizeof_key);
    const PyMethodDef *def =
        method && Py_IS_TYPE(method, &PyMethodDescr_Type) ? ((PyMethodDescrObject *)method)->d_method : NULL;
    return def && def->ml_flags == METH_NOARGS ? def->ml_meth : NULL;
}

/* A class may be freed and its address reused, but hardly along with those of its name and its MRO. */
struct known_shape {
    const void *type, *name, *mro;
    const void *tensor_type; /* of the layout that it was learnt under */
    struct shape shape;
};

static __attribute__((noinline)) void learn_shape(struct known_shape *known, PyTypeObject *type)
{
    enum form form = form_of(type);
    struct shape shape = {form, flags_of(type, form), hash_bytes(type->tp_name, strlen(type->tp_name)),
                          buffer_size_of(type)};
    *known = (struct known_shape){type, type->tp_name, type->tp_mro, layout.tensor_type, shape};
}

struct shape shape_of(PyTypeObject *type)
{
    static struct known_shape cache[SHAPE_CACHE];
    struct known_shape *known = &cache[((uintptr_t)type * UINT64_C(0x9e3779b97f4a7c15) >> 40) % SHAPE_CACHE];
    if (known->type != type || known->name != type->tp_name || known->mro != type->tp_mro ||
        known->tensor_type != layout.tensor_type)
        learn_shape(known, type);
    return known->shape;
}

static uint64_t take_count(PyObject *number)
{
    Py_ssize_t value = number && PyLong_Check(number) ? PyLong_AsSsize_t(number) : 0;
    Py_XDECREF(number);
    PyErr_Clear();
    return value > 0 ? (uint64_t)value : 0;
}

static uint64_t array_bytes(const struct numpy_array *array)
{
    /* The dtype's item size has moved between NumPy's versions. Its code tells, or else the shortest stride. */
    static const char codes[] = "?bBehHfiIdlLqQFOmMD";
    static const uint8_t sizes[] = {1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8, 8, 8, 8, 8, 8, 8, 16, 0};
    const char *known = strchr(codes, array->dtype->code);
    uint64_t items = 1, shortest = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        uint64_t stride = (uint64_t)llabs(array->strides[axis]);
        items *= (uint64_t)array->sizes[axis];
        if (stride && (!shortest || stride < shortest)) shortest = stride;
    }
    return items * (known ? sizes[known - codes] : shortest);
}

static uint64_t text_bytes(PyObject *object)
{
    if (PyUnicode_Check(object)) return (uint64_t)PyUnicode_GET_LENGTH(object) * (uint64_t)PyUnicode_KIND(object);
    if (PyBytes_CheckExact(object) || PyByteArray_CheckExact(object)) return (uint64_t)Py_SIZE(object);
    PyCFunction size_of = shape_of(Py_TYPE(object)).size_of;
    return size_of ? take_count(size_of(object, NULL)) : 0;
}

uint64_t shapes_length(PyObject *object, enum form form)
{
    Py_ssize_t maxsize;
    switch (form) {
    case FORM_DICT:
        return (uint64_t)PyDict_GET_SIZE(object);
    case FORM_SET:
        return (uint64_t)PySet_GET_SIZE(object);
    case FORM_LIST:
    case FORM_TUPLE:
    case FORM_DEQUE:
        return (uint64_t)Py_SIZE(object);
    case FORM_LRU_CACHE:
        object = py_lru_cache(object, &maxsize);
        return object ? (uint64_t)PyDict_GET_SIZE(object) : 0;
    case FORM_NUMBER:
        return PyLong_CheckExact(object) ? py_int_size(object) : 0;
    case FORM_TEXT:
        return text_bytes(object);
    case FORM_ARRAY:
        return array_bytes((const struct numpy_array *)object);
    default:
        return 0;
    }
}

uint64_t shapes_bound(PyObject *object, enum form form)
{
    Py_ssize_t maxsize = 0;
    if (form == FORM_LRU_CACHE) py_lru_cache(object, &maxsize);
    if (form != FORM_DEQUE) return maxsize > 0 ? (uint64_t)maxsize : 0;
    PyObject *maxlen = _PyType_Lookup(Py_TYPE(object), maxlen_key);
    if (!maxlen || !Py_IS_TYPE(maxlen, &PyGetSetDescr_Type)) return 0;
    return take_count(Py_TYPE(maxlen)->tp_descr_get(maxlen, object, NULL));
}

uint64_t shapes_object_bytes(PyObject *object, struct shape shape)
{
    PyTypeObject *type = Py_TYPE(object);
    uint64_t size = (uint64_t)type->tp_basicsize;
    if (shape.size_of)
        size = take_count(shape.size_of(object, NULL));
    else if (shape.form == FORM_DICT)
        size = py_dict_size(object);
    else if (shape.form == FORM_LIST)
        size += (uint64_t)((PyListObject *)object)->allocated * sizeof(PyObject *);
    else if (shape.form == FORM_SET)
        size += (uint64_t)(((PySetObject *)object)->mask + 1) * sizeof(setentry);
    else if (shape.form == FORM_TEXT)
        size = sizeof(PyASCIIObject) + shapes_length(object, FORM_TEXT);
    else if (shape.form == FORM_NUMBER)
        size += shapes_length(object, FORM_NUMBER);
    else if (shape.form == FORM_ARRAY)
        size += 2 * sizeof(Py_ssize_t) * (uint64_t)((const struct numpy_array *)object)->rank;
    else if (shape.form == FORM_TUPLE || PyCode_Check(object))
        size += (uint64_t)(type->tp_itemsize ? type->tp_itemsize * Py_SIZE(object) : 0);
    if (PyType_IS_GC(type)) size += GC_HEADER;
    return (size + 15) & ~UINT64_C(15);
}
