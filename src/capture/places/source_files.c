#define PY_SSIZE_T_CLEAN
#include "capture/cpython/internals.h"

#include "capture/places/source_files.h"

#include <sys/stat.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"

#define MAX_SOURCE_FILE (512 * KB)
#define MAX_SOURCE_IN_ALL (4 * MB)

#if PY_MINOR_VERSION == 10
#define PyThreadState_EnterTracing(thread) ((thread)->tracing++)
#define PyThreadState_LeaveTracing(thread) ((thread)->tracing--)
#endif

static bool read_source(const char *path, struct text *out)
{
    struct err err;
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !file_read(path, MAX_SOURCE_FILE, out, &err);
}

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

/* As UTF-8 with \n for line ends, or NULL. */
static PyObject *decode(const struct text *bytes)
{
    PyObject *util = PyImport_ImportModule("importlib.util");
    PyObject *text =
        util ? PyObject_CallMethod(util, "decode_source", "y#", text_str(bytes), (Py_ssize_t)bytes->count) : NULL;
    PyObject *utf8 = text ? PyUnicode_AsUTF8String(text) : NULL;
    if (!utf8) settle_error();
    Py_XDECREF(text);
    Py_XDECREF(util);
    return utf8;
}

/* The program's collector, debugger, profiler and compiler see nothing of the call. */
static PyObject *decode_unseen(const struct text *bytes)
{
    PyThreadState *thread = PyThreadState_Get();
    int was_collecting = PyGC_Disable();
    PyThreadState_EnterTracing(thread);
    PyObject *compiler = set_compiler(Py_None), *source = decode(bytes), *none = set_compiler(compiler);
    Py_XDECREF(compiler);
    Py_XDECREF(none);
    PyThreadState_LeaveTracing(thread);
    if (was_collecting) PyGC_Enable();
    return source;
}

void source_files_publish(struct source_files *files, struct writer *writer, uint64_t file, const char *path)
{
    if (!file || map_get(&files->known, file) || files->bytes > MAX_SOURCE_IN_ALL) return;
    map_put(&files->known, file, 1);
    struct text bytes = {0};
    PyObject *source = read_source(path, &bytes) ? decode_unseen(&bytes) : NULL;
    text_free(&bytes);
    if (!source) return;
    files->bytes += (size_t)PyBytes_GET_SIZE(source);
    writer_source(writer, &(struct rec_source){file, writer_python(writer, PyBytes_AS_STRING(source))});
    Py_DECREF(source);
}
