#include "capture/cpython/internals.h"

#include "capture/system/servers.h"

#include "base/util.h"
#include "capture/core/names.h"

/* A function that runs for as long as the server does, and the attributes that lead from its `self` to its count. */
static const struct server {
    const char *file, *function, *counter[2];
} servers[] = {
    {"/uvicorn/server.py", "run", {"server_state", "total_requests"}},
    {"/uvicorn/workers.py", "run"},
    {"/uvicorn_worker/_workers.py", "run"},
    {"/gunicorn/workers/sync.py", "run", {"nr"}},
    {"/gunicorn/workers/gthread.py", "run", {"nr"}},
    {"/werkzeug/serving.py", "serve_forever"},
    {"/aiohttp/web.py", "run_app"},
    {"/waitress/server.py", "run"},
};

struct lookup {
    const char *name;
    PyObject *value;
};

static int find_attribute(PyObject *name, PyObject *value, void *context)
{
    struct lookup *lookup = context;
    if (name && PyUnicode_CompareWithASCIIString(name, lookup->name) == 0) lookup->value = value;
    return lookup->value != NULL;
}

static bool is_loaded(const char *module)
{
    return PyDict_GetItemString(PyImport_GetModuleDict(), module) != NULL;
}

/* Plus 1. Gradio answers several HTTP requests for each call of the program's function. */
static uint64_t read_counter(const struct server *server, struct py_frame *frame)
{
    PyObject *object = server->counter[0] && !is_loaded("gradio") ? py_frame_first_argument(frame) : NULL, *dict;
    for (size_t i = 0; object && i < COUNT_OF(server->counter) && server->counter[i]; i++) {
        struct lookup lookup = {server->counter[i]};
        py_attributes(object, &dict, find_attribute, &lookup);
        object = lookup.value;
    }
    return object && PyLong_CheckExact(object) ? PyLong_AsUnsignedLongLongMask(object) + 1 : 0;
}

static const struct server *server_of(struct py_frame *frame)
{
    char file[NAME_SIZE];
    const PyCodeObject *code = py_frame_place(frame).code;
    for (const struct server *server = servers; server < servers + COUNT_OF(servers); server++)
        if (PyUnicode_CompareWithASCIIString(code->co_name, server->function) == 0 &&
            str_ends(names_utf8(code->co_filename, file), server->file))
            return server;
    return NULL;
}

void servers_note_step(struct writer *writer, uint64_t clock, uint64_t step)
{
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; thread; thread = PyThreadState_Next(thread)) {
        for (struct py_frame *frame = py_frame_top(thread); frame; frame = py_frame_caller(frame)) {
            const struct server *server = server_of(frame);
            if (!server) continue;
            writer_serving(writer, &(struct rec_serving){clock, step, read_counter(server, frame)});
            return;
        }
    }
}

void servers_note_end(struct writer *writer)
{
    /* Importing a server's package loads none of these, and starting it does. */
    if (is_loaded("uvicorn.lifespan.on") || is_loaded("uvicorn.lifespan.off") || is_loaded("gunicorn.workers.base") ||
        getenv("WERKZEUG_SERVER_FD"))
        writer_serving(writer, &(struct rec_serving){0});
}
