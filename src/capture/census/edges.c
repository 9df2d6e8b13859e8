#include "capture/census/edges.h"

#include <structmember.h>

#include "base/util.h"
#include "capture/torch/layout.h"

/* Beyond these sizes, keys and positions are data rather than names. */
enum { MAX_NAMED_ENTRIES = 48, MAX_NAMED_POSITIONS = 8 };

struct source {
    PyObject *object;
    struct edge_sink *sink;
    struct label label;  /* for the callbacks that get none */
    PyObject *named[16]; /* the first references already given, which tp_traverse will repeat */
    size_t named_count;
};

uint64_t label_hash(const struct label *label)
{
    uint64_t hash = label->edge;
    if (label->name) hash = hash_mix(hash, (uint64_t)PyUnicode_Type.tp_hash(label->name));
    if (label->text) hash = hash_mix(hash, hash_bytes(label->text, strlen(label->text)));
    if (label->scope) hash = hash_mix(hash, (uint64_t)PyUnicode_Type.tp_hash(label->scope));
    return hash;
}

static int give(struct source *source, enum edge edge, PyObject *name, const char *text, PyObject *target)
{
    if (!target) return 0;
    struct label label = {edge, name, text, source->label.scope};
    return source->sink->visit(&label, target, source->sink->context);
}

static int give_field(struct source *source, PyObject *name, const char *text, PyObject *target)
{
    if (source->named_count < COUNT_OF(source->named)) source->named[source->named_count] = target;
    source->named_count++;
    return give(source, EDGE_ATTRIBUTE, name, text, target);
}

static int give_attribute(PyObject *name, PyObject *value, void *context)
{
    struct source *source = context;
    if (source->sink->own_dicts[0]) return give(source, EDGE_ATTRIBUTE, name, NULL, value);
    source->sink->bare_attributes++;
    return give_field(source, name, NULL, value);
}

static int give_labelled(PyObject *name, PyObject *value, void *context)
{
    struct source *source = context;
    return give(source, source->label.edge, name, NULL, value);
}

static int give_unnamed(PyObject *target, void *context)
{
    struct source *source = context;
    if (target == source->sink->own_dicts[0] || target == source->sink->own_dicts[1]) return 0;
    if (target == (PyObject *)Py_TYPE(source->object)) return give(source, EDGE_ATTRIBUTE, NULL, "__class__", target);
    for (size_t i = 0; i < min_u64(source->named_count, COUNT_OF(source->named)); i++)
        if (source->named[i] == target) return 0;
    /* Past that many names, a repeat can only be told by the census, which does not remember small objects. */
    if (source->named_count > COUNT_OF(source->named) && !PyObject_IS_GC(target)) return 0;
    return give(source, source->label.edge, NULL, source->label.text, target);
}

static int traverse(struct source *source, enum edge edge, const char *text)
{
    source->label = (struct label){.edge = edge, .text = text};
    return PyObject_IS_GC(source->object) ? Py_TYPE(source->object)->tp_traverse(source->object, give_unnamed, source)
                                          : 0;
}

static bool is_position(PyObject *key)
{
    return PyUnicode_CheckExact(key) && PyUnicode_GET_LENGTH(key) && Py_UNICODE_ISDIGIT(PyUnicode_READ_CHAR(key, 0));
}

/* Many keys with containers of one type under them are users or classes rather than fields. A model's repeated layers
 * are one group too, or what grows in each would be dozens of holders. */
static bool has_names_for_keys(PyObject *dict)
{
    if (PyDict_GET_SIZE(dict) <= MAX_NAMED_POSITIONS) return true;
    if (PyDict_GET_SIZE(dict) > MAX_NAMED_ENTRIES) return false;
    PyObject *key, *value;
    PyTypeObject *type = NULL;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value); type = Py_TYPE(value))
        if (type && type != Py_TYPE(value)) return true;
    unsigned flags = type ? shape_of(type).flags : 0;
    return !(flags & GROUP_CONTAINER) && !(flags & GROUP_MODULE && is_position(key));
}

static int give_entries(struct source *source, PyObject *dict, enum edge named_edge)
{
    bool are_names = named_edge != EDGE_ENTRY || has_names_for_keys(dict);
    PyObject *key, *value;
    int stop = 0;
    for (Py_ssize_t at = 0; !stop && PyDict_Next(dict, &at, &key, &value);) {
        if (are_names && named_edge != EDGE_ITEM && PyUnicode_CheckExact(key)) {
            stop = give(source, named_edge, key, NULL, value);
        } else if (named_edge != EDGE_GLOBAL) {
            stop = give(source, EDGE_ITEM, NULL, NULL, value);
            if (!stop) stop = give(source, EDGE_KEY, NULL, NULL, key);
        }
    }
    return stop;
}

static int give_items(struct source *source, PyObject **items, Py_ssize_t count)
{
    int stop = 0;
    for (Py_ssize_t i = 0; i < count && !stop; i++) stop = give(source, EDGE_ITEM, NULL, NULL, items[i]);
    return stop;
}

static int give_tuple(struct source *source, PyObject *tuple)
{
    static const char *const digits[MAX_NAMED_POSITIONS] = {"0", "1", "2", "3", "4", "5", "6", "7"};
    static PyObject *fields_key;
    if (!fields_key) fields_key = PyUnicode_InternFromString("_fields");
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    PyObject *fields = fields_key && !PyTuple_CheckExact(tuple) ? _PyType_Lookup(Py_TYPE(tuple), fields_key) : NULL;
    if (fields && (!PyTuple_Check(fields) || PyTuple_GET_SIZE(fields) != count)) fields = NULL;
    if (!fields && count > MAX_NAMED_POSITIONS) return give_items(source, ((PyTupleObject *)tuple)->ob_item, count);
    int stop = 0;
    for (Py_ssize_t i = 0; i < count && !stop; i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i), *field = fields ? PyTuple_GET_ITEM(fields, i) : NULL;
        stop = field ? give(source, EDGE_ATTRIBUTE, PyUnicode_Check(field) ? field : NULL, NULL, item)
                     : give(source, EDGE_INDEX, NULL, digits[i], item);
    }
    return stop;
}

/* Not its globals: a module's variables are roots. */
static int give_function(struct source *source, PyFunctionObject *function)
{
    PyCodeObject *code = (PyCodeObject *)function->func_code;
    PyObject *cells = function->func_closure, *defaults = function->func_defaults;
    int stop = 0;
    for (Py_ssize_t i = 0; cells && i < PyTuple_GET_SIZE(cells) && !stop; i++)
        stop = give(source, EDGE_VARIABLE, py_code_free(code, i), NULL, PyCell_GET(PyTuple_GET_ITEM(cells, i)));
    for (Py_ssize_t i = 0; defaults && i < PyTuple_GET_SIZE(defaults) && !stop; i++) {
        Py_ssize_t argument = code->co_argcount - PyTuple_GET_SIZE(defaults) + i;
        stop = give(source, EDGE_VARIABLE, argument < 0 ? NULL : py_code_local(code, argument), NULL,
                    PyTuple_GET_ITEM(defaults, i));
    }
    if (!stop && function->func_kwdefaults) stop = give_entries(source, function->func_kwdefaults, EDGE_VARIABLE);
    return stop;
}

static int give_frame(struct source *source)
{
    struct py_frame *frame = py_frame_at_rest(source->object);
    bool is_running = !frame && source->sink->enters_running && !PyFrame_Check(source->object);
    if (is_running) frame = py_frame_of_coroutine(source->object);
    if (!frame) return 0;
    source->label.edge = EDGE_VARIABLE;
    int stop = py_frame_locals(frame, give_labelled, source);
    if (is_running) return stop;
    /* The rest is the value stack and the caller. Leaves and globals have been given already, or are roots. */
    source->named_count = SIZE_MAX;
    source->sink->own_dicts[1] = py_frame_globals(frame);
    /* The event loop leads to all other tasks, and what they have is not this one's. */
    source->sink->own_dicts[0] = py_frame_loop_behind(source->object);
    if (!stop) stop = traverse(source, EDGE_INNER, NULL);
    source->sink->own_dicts[0] = source->sink->own_dicts[1] = NULL;
    return stop;
}

static int give_array(struct source *source, const struct numpy_array *array)
{
    if (array->base) return give(source, EDGE_BASE, NULL, NULL, array->base);
    if (array->dtype->kind != 'O' || !(array->flags & NUMPY_CONTIGUOUS)) return 0;
    Py_ssize_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) count *= array->sizes[axis];
    return give_items(source, (PyObject **)array->data, count);
}

static int give_lru_cache(struct source *source)
{
    Py_ssize_t maxsize;
    PyObject *cache = source->sink->own_dicts[1] = py_lru_cache(source->object, &maxsize);
    /* A bounded cache keeps its results in a list that only tp_traverse shows. */
    int stop = cache && maxsize < 0 ? give_entries(source, cache, EDGE_ITEM) : 0;
    return stop ? stop : traverse(source, maxsize < 0 ? EDGE_INNER : EDGE_ITEM, NULL);
}

/* __slots__, and the named fields of types written in C. */
static int give_members(struct source *source)
{
    int stop = 0;
    for (PyTypeObject *type = Py_TYPE(source->object); type && !stop; type = type->tp_base) {
        for (const PyMemberDef *member = type->tp_members; member && member->name && !stop; member++) {
            if (member->type != T_OBJECT && member->type != T_OBJECT_EX) continue;
            PyObject *value = *(PyObject **)((char *)source->object + member->offset);
            if (value && value != source->sink->own_dicts[0] && !str_is(member->name, "__weakref__"))
                stop = give_field(source, NULL, member->name, value);
        }
    }
    return stop;
}

/* In older versions, tp_traverse shows nothing of a tensor that C++ also refers to, as a graph does to a parameter. */
static int give_tensor_hooks(struct source *source)
{
    static const char name[] = "_backward_hooks";
    int stop = give_members(source);
    for (size_t i = 0; i < TENSOR_HOOK_DICTS && layout.object_hooks[i] && !stop; i++)
        stop = give_field(source, NULL, name, (PyObject *)pointer_at(source->object, layout.object_hooks[i]));
    return stop ? stop : traverse(source, EDGE_ATTRIBUTE, name);
}

/* Its value lies in the thread's context, which has no name. */
static int give_context_value(struct source *source)
{
    PyObject *value = NULL;
    if (PyContextVar_Get(source->object, NULL, &value)) PyErr_Clear();
    Py_XDECREF(value); /* the context's own reference remains */
    return give_field(source, NULL, "get()", value);
}

/* By the variables' names. The trie that has them is counted afterwards. */
static int give_context_values(struct source *source)
{
    PyObject *variables = PyObject_GetIter(source->object);
    int stop = 0;
    for (PyObject *variable; variables && !stop && (variable = PyIter_Next(variables));) {
        PyObject *name = PyObject_GetAttrString(variable, "name"), *value = PyObject_GetItem(source->object, variable);
        /* The context's own references remain. */
        Py_XDECREF(name);
        Py_XDECREF(value);
        Py_DECREF(variable);
        stop = give(source, EDGE_ENTRY, name && PyUnicode_CheckExact(name) ? name : NULL, NULL, value);
    }
    Py_XDECREF(variables);
    PyErr_Clear();
    return stop;
}

static int give_contents(struct source *source, struct shape shape)
{
    PyObject *object = source->object;
    switch (shape.form) {
    case FORM_DICT:
        return give_entries(source, object, EDGE_ENTRY);
    case FORM_LIST:
        return give_items(source, ((PyListObject *)object)->ob_item, PyList_GET_SIZE(object));
    case FORM_TUPLE:
        return give_tuple(source, object);
    case FORM_SET:
    case FORM_DEQUE:
        return traverse(source, EDGE_ITEM, NULL);
    case FORM_LRU_CACHE:
        return give_lru_cache(source);
    case FORM_FUNCTION:
        return give_function(source, (PyFunctionObject *)object);
    case FORM_FRAME:
        return give_frame(source);
    case FORM_ARRAY:
        return give_array(source, (const struct numpy_array *)object);
    case FORM_TENSOR:
        return give_tensor_hooks(source);
    default:
        break;
    }
    int stop = 0;
    if (shape.flags & GROUP_EXCEPTION)
        stop = give_field(source, NULL, "__traceback__", ((PyBaseExceptionObject *)object)->traceback);
    if (PyTraceBack_Check(object))
        stop = give_field(source, NULL, "tb_next", (PyObject *)((PyTracebackObject *)object)->tb_next);
    if (PyContextVar_CheckExact(object)) stop = give_context_value(source);
    if (PyContext_CheckExact(object)) stop = give_context_values(source);
    if (!stop) stop = give_members(source);
    return stop ? stop : traverse(source, EDGE_INNER, NULL);
}

int edges_each(PyObject *object, struct shape shape, struct edge_sink *sink)
{
    struct source source = {.object = object, .sink = sink};
    if (shape.form == FORM_MODULE) return 0;
    if (shape.form == FORM_CLASS) {
        PyTypeObject *class = (PyTypeObject *)object;
        if (!(class->tp_flags & Py_TPFLAGS_HEAPTYPE) || !class->tp_dict) return 0;
        sink->own_dicts[0] = class->tp_dict;
        return give_entries(&source, class->tp_dict, EDGE_ATTRIBUTE);
    }
    int stop = py_attributes(object, &sink->own_dicts[0], give_attribute, &source);
    return stop ? stop : give_contents(&source, shape);
}

int edges_of_running_frame(struct py_frame *frame, enum edge edge, edge_visit *visit, void *context)
{
    struct edge_sink sink = {.visit = visit, .context = context};
    struct source source = {.sink = &sink, .label = {.edge = edge, .scope = py_frame_place(frame).code->co_name}};
    return (edge == EDGE_LOOP ? py_frame_loop_objects : py_frame_locals)(frame, give_labelled, &source);
}

static int find_wrapped(PyObject *name, PyObject *value, void *context)
{
    if (PyUnicode_CompareWithASCIIString(name, "__wrapped__") != 0) return 0;
    *(PyObject **)context = value;
    return 1;
}

PyFunctionObject *edges_function_of(PyObject *object)
{
    PyObject *dict;
    if (shape_of(Py_TYPE(object)).form == FORM_LRU_CACHE) py_attributes(object, &dict, find_wrapped, (void *)&object);
    const PyMemberDef *member =
        str_is(Py_TYPE(object)->tp_name, "functools.partial") ? Py_TYPE(object)->tp_members : NULL;
    while (member && member->name && !str_is(member->name, "func")) member++;
    if (member && member->name) object = *(PyObject **)((char *)object + member->offset);
    if (!object) return NULL;
    if (PyMethod_Check(object)) object = PyMethod_GET_FUNCTION(object);
    return PyFunction_Check(object) ? (PyFunctionObject *)object : NULL;
}

int edges_of_globals(PyObject *globals, edge_visit *visit, void *context)
{
    struct edge_sink sink = {.visit = visit, .context = context};
    struct source source = {.sink = &sink, .label = {.scope = shapes_module_name(globals)}};
    return give_entries(&source, globals, EDGE_GLOBAL);
}
