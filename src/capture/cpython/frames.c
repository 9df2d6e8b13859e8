/* frames.c: stacks, their variables, and the loops that are running in them. */
#include "capture/cpython/private.h"

/* From 3.12, FOR_ITER is followed by an inline cache, and its jump counts from there. */
enum { MAX_NESTED_LOOPS = 20, FOR_ITER_BYTES = PY_MINOR_VERSION >= 12 ? 4 : 2 };

#if PY_MINOR_VERSION == 10

#define FRAME(frame) ((PyFrameObject *)(frame))
#define SLOTS(frame) (FRAME(frame)->f_localsplus)

struct py_frame *py_frame_top(PyThreadState *thread)
{
    return (struct py_frame *)thread->frame;
}

struct py_frame *py_frame_caller(struct py_frame *frame)
{
    return (struct py_frame *)FRAME(frame)->f_back;
}

struct py_place py_frame_place(struct py_frame *frame)
{
    return (struct py_place){FRAME(frame)->f_code, 2 * FRAME(frame)->f_lasti};
}

struct py_frame *py_frame_at_rest(PyObject *owner)
{
    PyFrameObject *frame = PyFrame_Check(owner) ? (PyFrameObject *)owner : ((PyGenObject *)owner)->gi_frame;
    return frame && frame->f_state != FRAME_EXECUTING && frame->f_state != FRAME_CLEARED ? (struct py_frame *)frame
                                                                                         : NULL;
}

struct py_frame *py_frame_of_coroutine(PyObject *coroutine)
{
    PyFrameObject *frame = ((PyGenObject *)coroutine)->gi_frame;
    return frame && frame->f_state <= FRAME_EXECUTING ? (struct py_frame *)frame : NULL;
}

static Py_ssize_t slot_count(PyCodeObject *code)
{
    return code->co_nlocals + PyTuple_GET_SIZE(code->co_cellvars) + PyTuple_GET_SIZE(code->co_freevars);
}

PyObject *py_code_free(PyCodeObject *code, Py_ssize_t n)
{
    return PyTuple_GET_ITEM(code->co_freevars, n);
}

PyObject *py_code_local(PyCodeObject *code, Py_ssize_t n)
{
    if (n < code->co_nlocals) return PyTuple_GET_ITEM(code->co_varnames, n);
    n -= code->co_nlocals;
    Py_ssize_t cells = PyTuple_GET_SIZE(code->co_cellvars);
    return n < cells ? PyTuple_GET_ITEM(code->co_cellvars, n) : py_code_free(code, n - cells);
}

static PyObject *bytecode(PyCodeObject *code)
{
    return Py_NewRef(code->co_code);
}

static int handler_depth(PyCodeObject *code, int unit)
{
    (void)code, (void)unit;
    return 0;
}

#else

#define FRAME(frame) ((_PyInterpreterFrame *)(frame))
#define SLOTS(frame) (FRAME(frame)->localsplus)

static struct py_frame *first_complete(_PyInterpreterFrame *frame)
{
    while (frame && _PyFrame_IsIncomplete(frame)) frame = frame->previous;
    return (struct py_frame *)frame;
}

struct py_frame *py_frame_top(PyThreadState *thread)
{
#if PY_MINOR_VERSION >= 13
    return first_complete(thread->current_frame);
#else
    /* A native thread's state is listed a moment before it is filled in, without the GIL. */
    return thread->cframe ? first_complete(thread->cframe->current_frame) : NULL;
#endif
}

struct py_frame *py_frame_caller(struct py_frame *frame)
{
    return first_complete(FRAME(frame)->previous);
}

struct py_place py_frame_place(struct py_frame *frame)
{
#if PY_MINOR_VERSION >= 13
    PyCodeObject *code = _PyFrame_GetCode(FRAME(frame));
#else
    PyCodeObject *code = FRAME(frame)->f_code;
#endif
    return (struct py_place){code, 2 * _PyInterpreterFrame_LASTI(FRAME(frame))};
}

static bool is_cleared(const _PyInterpreterFrame *frame)
{
#if PY_MINOR_VERSION >= 14
    return frame->stackpointer <= frame->localsplus;
#else
    return frame->stacktop <= 0;
#endif
}

struct py_frame *py_frame_at_rest(PyObject *owner)
{
    if (PyFrame_Check(owner)) {
        _PyInterpreterFrame *frame = ((PyFrameObject *)owner)->f_frame;
        return frame->owner == FRAME_OWNED_BY_FRAME_OBJECT && !is_cleared(frame) ? (struct py_frame *)frame : NULL;
    }
    PyGenObject *generator = (PyGenObject *)owner;
    return generator->gi_frame_state < FRAME_EXECUTING ? (struct py_frame *)&generator->gi_iframe : NULL;
}

struct py_frame *py_frame_of_coroutine(PyObject *coroutine)
{
    PyGenObject *generator = (PyGenObject *)coroutine;
    return generator->gi_frame_state <= FRAME_EXECUTING ? (struct py_frame *)&generator->gi_iframe : NULL;
}

static Py_ssize_t slot_count(PyCodeObject *code)
{
    return code->co_nlocalsplus;
}

PyObject *py_code_local(PyCodeObject *code, Py_ssize_t n)
{
    return PyTuple_GET_ITEM(code->co_localsplusnames, n);
}

PyObject *py_code_free(PyCodeObject *code, Py_ssize_t n)
{
    return py_code_local(code, code->co_nlocalsplus - code->co_nfreevars + n);
}

static PyObject *bytecode(PyCodeObject *code)
{
    return PyCode_GetCode(code);
}

static int table_number(const unsigned char **at)
{
    int value = **at & 63;
    while (*(*at)++ & 64) value = value << 6 | (**at & 63);
    return value;
}

/* How many stack slots the `with` and `try` blocks around an instruction keep. */
static int handler_depth(PyCodeObject *code, int unit)
{
    const unsigned char *at = (const unsigned char *)PyBytes_AS_STRING(code->co_exceptiontable);
    const unsigned char *end = at + PyBytes_GET_SIZE(code->co_exceptiontable);
    while (at < end) {
        int start = table_number(&at), size = table_number(&at);
        table_number(&at);
        int depth = table_number(&at) >> 1;
        if (start <= unit && unit < start + size) return depth;
    }
    return 0;
}

#endif

struct py_frame *py_frame_current(void)
{
    PyThreadState *thread = PyGILState_GetThisThreadState();
    return thread ? py_frame_top(thread) : NULL;
}

PyObject *py_frame_globals(struct py_frame *frame)
{
    return FRAME(frame)->f_globals;
}

/* The locals, and after them the value stack. */
static PyObject *slot_value(struct py_frame *frame, Py_ssize_t n)
{
#if PY_MINOR_VERSION >= 14
    /* The low bits of a slot mark a borrowed reference, or an integer that is no object. */
    _PyStackRef slot = SLOTS(frame)[n];
    return PyStackRef_IsTaggedInt(slot) ? NULL : PyStackRef_AsPyObjectBorrow(slot);
#else
    return SLOTS(frame)[n];
#endif
}

static PyObject *local_value(struct py_frame *frame, Py_ssize_t n)
{
    PyObject *value = slot_value(frame, n);
    return value && PyCell_Check(value) ? PyCell_GET(value) : value;
}

PyObject *py_frame_first_argument(struct py_frame *frame)
{
#if PY_MINOR_VERSION == 10
    /* An argument that a closure captures has moved to its cell. */
    PyCodeObject *code = FRAME(frame)->f_code;
    for (Py_ssize_t n = 0; code->co_cell2arg && n < PyTuple_GET_SIZE(code->co_cellvars); n++)
        if (code->co_cell2arg[n] == 0) return local_value(frame, code->co_nlocals + n);
#endif
    return local_value(frame, 0);
}

int py_frame_locals(struct py_frame *frame, py_visit *visit, void *context)
{
    PyCodeObject *code = py_frame_place(frame).code;
    int stop = 0;
    for (Py_ssize_t n = 0; n < slot_count(code) && !stop; n++) {
        PyObject *value = local_value(frame, n);
        if (value) stop = visit(py_code_local(code, n), value, context);
    }
    return stop;
}

struct loops {
    int live_slots;          /* a lower bound on the depth of the value stack */
    int store_op, store_arg; /* the first store in the outermost loop */
};

/* Where a jump leads, in bytes, or -1 for another instruction. Inline caches make it short by a few. */
static int jump_target(int op, int at, int arg)
{
    switch (op) {
#if PY_MINOR_VERSION == 10
    case JUMP_ABSOLUTE:
    case POP_JUMP_IF_FALSE:
    case POP_JUMP_IF_TRUE:
        return 2 * arg;
#elif PY_MINOR_VERSION == 11
    case JUMP_BACKWARD:
    case POP_JUMP_BACKWARD_IF_FALSE:
    case POP_JUMP_BACKWARD_IF_TRUE:
    case POP_JUMP_BACKWARD_IF_NONE:
    case POP_JUMP_BACKWARD_IF_NOT_NONE:
        return at + 2 - 2 * arg;
    case POP_JUMP_FORWARD_IF_FALSE:
    case POP_JUMP_FORWARD_IF_TRUE:
    case POP_JUMP_FORWARD_IF_NONE:
    case POP_JUMP_FORWARD_IF_NOT_NONE:
#else
    case JUMP_BACKWARD:
        return at + 2 - 2 * arg;
    case POP_JUMP_IF_FALSE:
    case POP_JUMP_IF_TRUE:
    case POP_JUMP_IF_NONE:
    case POP_JUMP_IF_NOT_NONE:
#endif
    case JUMP_FORWARD:
    case FOR_ITER:
        return at + 2 + 2 * arg;
    default:
        return -1;
    }
}

/* A `return` drops the iterators, and then runs the outer `finally` and `with` exits from inside the loop's own code.
 */
static bool only_returns(const unsigned char *bytes, int from, int loop_start, int loop_end)
{
    int furthest = from;
    for (int at = from, arg = 0; at < loop_end; at += 2) {
        int op = bytes[at];
        arg = arg << 8 | bytes[at + 1];
        if (op == EXTENDED_ARG) continue;
        int target = jump_target(op, at, arg);
        if (target >= 0 && (target <= loop_start || target >= loop_end)) return false;
        if (target > furthest) furthest = target;
        bool leaves = op == RETURN_VALUE || op == RAISE_VARARGS || op == RERAISE;
#ifdef RETURN_CONST
        leaves = leaves || op == RETURN_CONST;
#endif
        if (leaves && furthest <= at) break;
        arg = 0;
    }
    return true;
}

/* A running frame does not record the depth of its stack, but each loop around it is known to keep one slot. */
static struct loops enclosing_loops(struct py_frame *frame)
{
    struct loops loops = {0};
    struct py_place place = py_frame_place(frame);
    PyObject *code = bytecode(place.code);
    if (!code) {
        PyErr_Clear();
        return loops;
    }
    const unsigned char *bytes = (const unsigned char *)PyBytes_AS_STRING(code);
    int arg = 0, found = 0, start = 0, end = 0;
    for (int at = 0; at <= place.offset && at < PyBytes_GET_SIZE(code) && found < MAX_NESTED_LOOPS; at += 2) {
        int op = bytes[at];
        arg = arg << 8 | bytes[at + 1];
        if (op == EXTENDED_ARG) continue;
        int after_loop = at + FOR_ITER_BYTES + 2 * arg;
        if (op == FOR_ITER && place.offset < after_loop) {
            int below = handler_depth(place.code, at / 2);
            loops.live_slots = 1 + (below > loops.live_slots ? below : loops.live_slots);
            found++;
            start = at;
            end = after_loop;
        } else if (found && !loops.store_op && (op == STORE_FAST || op == STORE_NAME || op == STORE_DEREF)) {
            loops.store_op = op;
            loops.store_arg = arg;
#ifdef STORE_FAST_STORE_FAST
        } else if (found && !loops.store_op && (op == STORE_FAST_STORE_FAST || op == STORE_FAST_LOAD_FAST)) {
            loops.store_op = STORE_FAST;
            loops.store_arg = arg >> 4;
#endif
        }
        arg = 0;
    }
    if (found && only_returns(bytes, place.offset, start, end)) loops.live_slots = 0;
    Py_DECREF(code);
    return loops;
}

int py_frame_loop_objects(struct py_frame *frame, py_visit *visit, void *context)
{
    PyCodeObject *code = py_frame_place(frame).code;
    int live = enclosing_loops(frame).live_slots, stop = 0;
    for (int n = 0; n < live && n < code->co_stacksize && !stop; n++) {
        PyObject *value = slot_value(frame, slot_count(code) + n);
        if (value && Py_REFCNT(value) > 0) stop = visit(NULL, value, context);
    }
    return stop;
}

PyObject *py_frame_loop_variable(struct py_frame *frame)
{
    struct loops loops = enclosing_loops(frame);
    PyCodeObject *code = py_frame_place(frame).code;
    if (loops.store_op == STORE_NAME)
        return PyDict_GetItem(py_frame_globals(frame), PyTuple_GET_ITEM(code->co_names, loops.store_arg));
    if (PY_MINOR_VERSION == 10 && loops.store_op == STORE_DEREF) loops.store_arg += code->co_nlocals;
    return loops.store_op ? local_value(frame, loops.store_arg) : NULL;
}

static int code_flags(PyFrameObject *frame)
{
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_DECREF(code); /* the frame's own reference remains */
    return code->co_flags;
}

PyObject *py_frame_loop_behind(PyObject *owner)
{
    if (!PyFrame_Check(owner)) return NULL;
    PyFrameObject *frame = (PyFrameObject *)owner, *back = frame->f_back;
    return back && code_flags(frame) & CO_COROUTINE &&
                   !(code_flags(back) & (CO_COROUTINE | CO_ASYNC_GENERATOR | CO_GENERATOR))
               ? (PyObject *)back
               : NULL;
}
