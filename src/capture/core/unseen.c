#include "capture/core/unseen.h"

#include "base/util.h"

#if PY_MINOR_VERSION == 10
#define PyThreadState_EnterTracing(thread) ((thread)->tracing++)
#define PyThreadState_LeaveTracing(thread) ((thread)->tracing--)
#endif

static bool has_paused_collector;

static int raise_again(void *exception)
{
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return -1;
}

/* A signal's handler may run inside any Python code, and what it raises is the program's. */
static void settle_error(void)
{
    PyObject *const own[] = {PyExc_SyntaxError, PyExc_UnicodeError,   PyExc_LookupError,   PyExc_ImportError,
                             PyExc_MemoryError, PyExc_RecursionError, PyExc_AttributeError};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (PyErr_ExceptionMatches(own[i])) PyErr_Clear();
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (exception && Py_AddPendingCall(raise_again, exception)) Py_DECREF(exception);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
}

/* Sets what torch.compile does with this thread's new frames, and returns what it did before, or NULL. */
static PyObject *set_compiler(PyObject *callback)
{
    PyObject *frames = PyDict_GetItemString(PyImport_GetModuleDict(), "torch._C._dynamo.eval_frame");
    PyObject *before = frames && callback ? PyObject_CallMethod(frames, "set_eval_frame", "(O)", callback) : NULL;
    PyErr_Clear();
    return before;
}

PyObject *unseen_call(PyObject *(*call)(const void *context), const void *context)
{
    PyThreadState *thread = PyThreadState_Get();
    int was_collecting = PyGC_Disable();
    if (was_collecting) has_paused_collector = true;
    PyThreadState_EnterTracing(thread);
    PyObject *compiler = set_compiler(Py_None), *result = call(context);
    if (!result) settle_error();
    Py_XDECREF(set_compiler(compiler));
    Py_XDECREF(compiler);
    PyThreadState_LeaveTracing(thread);
    if (was_collecting) unseen_resume_collector();
    return result;
}

void unseen_resume_collector(void)
{
    if (has_paused_collector) PyGC_Enable();
    has_paused_collector = false;
}
