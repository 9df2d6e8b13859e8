#include "capture/api/excerpt.h"

#include "base/util.h"
#include "base/vec.h"
#include "capture/core/names.h"
#include "trace/codec.h"

static PyObject *bytes_of(const struct text *text)
{
    return text->failed ? PyErr_NoMemory() : PyBytes_FromStringAndSize(text_str(text), (Py_ssize_t)text->count);
}

PyObject *excerpt_take(struct capture *capture, excerpt_writer *write, PyObject *argument)
{
    struct recorder *recorder = &capture->recorder;
    /* After a fault, this still records it. */
    recorder_flush(recorder);
    struct writer real = recorder->writer;
    struct rec_process process = recorder->process;
    if (real.pending.count || real.pending.failed)
        return PyErr_Format(PyExc_OSError, "cannot write the trace %s", real.path);
    /* Its strings are numbered on from the trace's. One that both have is simply there twice. */
    recorder->writer = (struct writer){.string_count = real.string_count};
    PyObject *sequel = write(capture, argument) ? bytes_of(&recorder->writer.pending) : NULL;
    writer_free(&recorder->writer);
    recorder->writer = real;
    recorder->process = process;
    return sequel ? Py_BuildValue("NKN", PyUnicode_DecodeFSDefault(real.path), (unsigned long long)real.size, sequel)
                  : NULL;
}

struct mention {
    uint64_t file;
    PyObject *source;
};

/* Borrowed, or NULL. */
static PyObject *cell_named(PyObject *cells, const struct frame *frame)
{
    if (frame->type != RECORD_STRING || frame->size >= NAME_SIZE) return NULL;
    PyObject *name = PyUnicode_DecodeUTF8((const char *)frame->payload, (Py_ssize_t)frame->size, "surrogateescape");
    PyObject *cell = name ? PyDict_GetItem(cells, name) : NULL;
    Py_XDECREF(name);
    PyErr_Clear();
    bool is_pair = cell && PyTuple_Check(cell) && PyTuple_GET_SIZE(cell) == 2;
    return is_pair && PyBytes_Check(PyTuple_GET_ITEM(cell, 0)) && PyBytes_Check(PyTuple_GET_ITEM(cell, 1)) ? cell
                                                                                                           : NULL;
}

static void put_string(struct text *out, const char *string)
{
    codec_put_frame(out, RECORD_STRING, string, strnlen(string, TRACE_MAX_PAYLOAD));
}

static void put_source(struct text *out, struct secrets *secrets, const char *source)
{
    struct text hidden = {0};
    secrets_learn_process(secrets);
    put_string(out, secrets_hide_in_source(secrets, source, &hidden) ? text_str(&hidden) : source);
    text_free(&hidden);
}

PyObject *excerpt_name_cells(PyObject *trace, PyObject *cells)
{
    const unsigned char *bytes = (const unsigned char *)PyBytes_AS_STRING(trace);
    size_t size = (size_t)PyBytes_GET_SIZE(trace), at = min_u64(size, TRACE_HEADER_SIZE);
    struct text out = {0};
    struct secrets secrets = {0};
    VEC(struct mention) mentions = {0};
    uint64_t strings = 0;
    struct frame frame;
    text_add(&out, bytes, at);
    for (size_t length; (length = codec_get_frame(bytes + at, size - at, &frame)); at += length) {
        strings += frame.type == RECORD_STRING;
        PyObject *cell = cell_named(cells, &frame);
        if (cell && vec_add(&mentions, (struct mention){strings, PyTuple_GET_ITEM(cell, 1)}))
            put_string(&out, PyBytes_AS_STRING(PyTuple_GET_ITEM(cell, 0)));
        else
            text_add(&out, bytes + at, length);
    }
    vec_each (mention, &mentions) {
        put_source(&out, &secrets, PyBytes_AS_STRING(mention->source));
        codec_put_record(&out, RECORD_SOURCE, &(struct rec_source){mention->file, ++strings},
                         sizeof(struct rec_source));
    }
    PyObject *named = bytes_of(&out);
    secrets_free(&secrets);
    vec_free(&mentions);
    text_free(&out);
    return named;
}
