#include "card/values/rules.h"

#include "card/values/allocators.h"
#include "card/values/budget.h"

static PyObject *set_handler;

struct visit {
    PyGILState_STATE gil;
    PyObject *handler;
};

void rules_init(PyObject *set_frame_handler)
{
    set_handler = Py_NewRef(set_frame_handler);
}

bool rules_are_running(void)
{
    return allocators_are_private;
}

static bool enter(struct visit *visit)
{
    if (!Py_IsInitialized()) return false;
    visit->gil = PyGILState_Ensure();
    allocators_are_private = true;
    /* Otherwise torch.compile would take the rules for a part of the program. */
    visit->handler = PyObject_CallOneArg(set_handler, Py_None);
    PyErr_Clear();
    return true;
}

static int raise_again(void *error)
{
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)error), error);
    Py_DECREF(error);
    return -1;
}

/* The rules catch their own errors. What is left came from a signal handler, such as Ctrl-C, and is the program's. */
static void leave(struct visit *visit)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (error && !PyErr_GivenExceptionMatches(type, PyExc_Exception)) {
        PyException_SetTraceback(error, Py_None);
        if (!Py_AddPendingCall(raise_again, error)) error = NULL;
    }
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    if (visit->handler && visit->handler != Py_None) Py_XDECREF(PyObject_CallOneArg(set_handler, visit->handler));
    Py_XDECREF(visit->handler);
    allocators_are_private = false;
    PyGILState_Release(visit->gil);
}

/* Turns a call's values into objects, in the order of its operands. */
struct translation {
    const struct operand *next, *end;
    PyObject *missing; /* a list of the inputs that have no contents */
};

static PyObject *list_of(struct translation *translation, struct values values);

static PyObject *view_of(struct translation *translation, const struct value *value)
{
    PyObject *view = abi_host_view(value);
    if (translation->next == translation->end || translation->next->value != value) return view;
    if (operand_is_missing(translation->next++) && view && PyList_Append(translation->missing, view)) Py_CLEAR(view);
    return view;
}

static PyObject *object_of(struct translation *translation, struct value *value)
{
    switch (abi_kind(value)) {
    case VALUE_TENSOR:
        return view_of(translation, value);
    case VALUE_REAL:
        return PyFloat_FromDouble(value->real);
    case VALUE_INTEGER:
        return PyLong_FromLongLong(value->integer);
    case VALUE_TRUTH:
        return PyBool_FromLong(value->truth);
    case VALUE_LIST:
        return list_of(translation, abi_items(value));
    case VALUE_DEVICE:
        return PyUnicode_FromString("cpu");
    case VALUE_OBJECT: {
        struct value held = abi_hold(value);
        PyObject *object = abi_object(&held);
        abi_release(&held);
        return object;
    }
    case VALUE_NONE:
        Py_RETURN_NONE;
    default:
        return PyErr_Format(PyExc_TypeError, "an argument of an unexpected kind");
    }
}

static PyObject *list_of(struct translation *translation, struct values values)
{
    PyObject *list = PyList_New(values.end - values.begin);
    for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(list); i++) {
        PyObject *item = object_of(translation, &values.begin[i]);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

/* Calls a method with the arguments, the results, the missing inputs, and their lineage. */
static PyObject *ask(struct call *call, const char *method)
{
    struct translation translation = {call->operands, call->operands + call->count, PyList_New(0)};
    struct values held = {call->arguments, call->arguments + call->op->arguments};
    PyObject *arguments = translation.missing ? list_of(&translation, held) : NULL;
    PyObject *results = arguments ? list_of(&translation, call->results) : NULL;
    PyObject *answer = results ? PyObject_CallMethod(call->op->rules, method, "OOOK", arguments, results,
                                                     translation.missing, (unsigned long long)call->missing_lineage)
                               : NULL;
    Py_XDECREF(translation.missing);
    Py_XDECREF(arguments);
    Py_XDECREF(results);
    return answer;
}

static void set_number(struct value *result, PyObject *number)
{
    enum value_kind kind = abi_kind(result);
    if (kind == VALUE_REAL) result->real = PyFloat_AsDouble(number);
    if (kind == VALUE_INTEGER) result->integer = PyLong_AsLongLong(number);
    if (kind == VALUE_TRUTH) result->integer = PyObject_IsTrue(number) > 0;
}

bool rules_compute(struct call *call)
{
    struct visit visit;
    if (!enter(&visit)) return false;
    PyObject *answer = ask(call, "compute");
    bool is_done = answer && answer != Py_None;
    if (is_done && call_has(call, TRAIT_READS)) set_number(call->results.begin, answer);
    Py_XDECREF(answer);
    leave(&visit);
    return is_done;
}

/* Takes the answer's reference. */
static int64_t leave_with_number(struct visit *visit, PyObject *answer)
{
    int64_t number = answer && PyLong_Check(answer) ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    leave(visit);
    return number;
}

int64_t rules_count(struct call *call)
{
    struct visit visit;
    return enter(&visit) ? leave_with_number(&visit, ask(call, "count")) : -1;
}

static void tell(struct call *call, const char *method)
{
    struct visit visit;
    if (enter(&visit)) leave_with_number(&visit, PyObject_CallMethod(call->op->rules, method, NULL));
}

void rules_note_assumption(struct call *call)
{
    tell(call, "note_assumption");
}

void rules_look_around(struct call *call)
{
    tell(call, "look_around");
}

bool rules_is_checkpoint(struct call *call, const void *address)
{
    struct visit visit;
    return enter(&visit) && leave_with_number(&visit, PyObject_CallMethod(call->op->rules, "is_checkpoint", "K",
                                                                          (unsigned long long)(uintptr_t)address)) > 0;
}
