#define PY_SSIZE_T_CLEAN
#include "capture/cpython/internals.h"

#include "capture/places/source_files.h"

#include <sys/stat.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"
#include "capture/core/unseen.h"

#define MAX_SOURCE_FILE (512 * KB)
#define MAX_SOURCE_IN_ALL (4 * MB)

static bool read_source(const char *path, struct text *out)
{
    struct err err;
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !file_read(path, MAX_SOURCE_FILE, out, &err);
}

/* As UTF-8 with \n for line ends, or NULL. */
static PyObject *decode(const void *context)
{
    const struct text *bytes = context;
    PyObject *util = PyImport_ImportModule("importlib.util");
    PyObject *text =
        util ? PyObject_CallMethod(util, "decode_source", "y#", text_str(bytes), (Py_ssize_t)bytes->count) : NULL;
    PyObject *utf8 = text ? PyUnicode_AsUTF8String(text) : NULL;
    Py_XDECREF(text);
    Py_XDECREF(util);
    return utf8;
}

void source_files_publish(struct source_files *files, struct writer *writer, uint64_t file, const char *path)
{
    if (!file || map_get(&files->known, file) || files->bytes > MAX_SOURCE_IN_ALL) return;
    map_put(&files->known, file, 1);
    struct text bytes = {0};
    PyObject *source = read_source(path, &bytes) ? unseen_call(decode, &bytes) : NULL;
    text_free(&bytes);
    if (!source) return;
    files->bytes += (size_t)PyBytes_GET_SIZE(source);
    writer_source(writer, &(struct rec_source){file, writer_python(writer, PyBytes_AS_STRING(source))});
    Py_DECREF(source);
}
