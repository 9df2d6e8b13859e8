#include "capture/run/settings.h"

#include "base/credentials.h"
#include "capture/core/names.h"
#include "capture/core/unseen.h"

/* A heap's oldest objects are its libraries', and what lies past this many is a data set. */
enum { MOST_OBJECTS = 5000000, MOST_INSTANCES = 200000, KNOWN_TYPES = 1024, FIELDS = 5 };

struct sieve {
    PyObject *classes, *found;
    size_t seen;
    const PyTypeObject *unwanted[KNOWN_TYPES];
};

static int sift(PyObject *name, PyObject *object, void *context)
{
    (void)name;
    struct sieve *sieve = context;
    PyTypeObject *type = Py_TYPE(object);
    const PyTypeObject **slot = &sieve->unwanted[hash_mix(0, (uintptr_t)type) % KNOWN_TYPES];
    if (++sieve->seen > MOST_OBJECTS) return 1;
    if (*slot == type || !Py_REFCNT(object)) return 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(sieve->classes); i++) {
        PyObject *wanted = PyTuple_GET_ITEM(sieve->classes, i);
        if (PyType_Check(wanted) && PyType_IsSubtype(type, (PyTypeObject *)wanted))
            return PyList_Append(sieve->found, object) || PyList_GET_SIZE(sieve->found) == MOST_INSTANCES;
    }
    *slot = type;
    return 0;
}

PyObject *settings_instances(PyObject *classes)
{
    if (!PyTuple_Check(classes)) return PyErr_Format(PyExc_TypeError, "expected a tuple of classes");
    struct sieve sieve = {classes, PyList_New(0)};
    /* During a collection the lists are taken apart. */
    if (sieve.found && !py_is_collecting()) py_tracked_objects(sift, &sieve);
    if (PyErr_Occurred()) Py_CLEAR(sieve.found);
    return sieve.found;
}

static PyObject *read_rows(const void *reader)
{
    return PyObject_CallMethod((PyObject *)reader, "for_the_trace", NULL);
}

/* The writer gets the two as separate strings, and so cannot tell. */
static bool is_credential(PyObject *row)
{
    char name[NAME_SIZE], value[NAME_SIZE];
    names_utf8(PyTuple_GET_ITEM(row, 1), name);
    names_utf8(PyTuple_GET_ITEM(row, 2), value);
    return name[0] == '-' && credentials_is_secret((struct span){value, value + strlen(value)},
                                                   credentials_of_name((struct span){name, name + strlen(name)}));
}

static void write_row(struct writer *writer, PyObject *row, uint64_t reading)
{
    uint64_t strings[FIELDS];
    char text[NAME_SIZE];
    if (!PyTuple_Check(row) || PyTuple_GET_SIZE(row) != FIELDS || is_credential(row)) return;
    for (Py_ssize_t i = 0; i < FIELDS; i++)
        strings[i] = writer_string(writer, names_utf8(PyTuple_GET_ITEM(row, i), text));
    writer_setting(writer, &(struct rec_setting){reading, strings[0], strings[1], strings[2], strings[3], strings[4]});
}

void settings_publish(struct capture *capture, enum settings_moment moment)
{
    unsigned served = capture->settings_moments;
    /* A pool's many children would each read their parent's heap, while it waits for them. */
    bool is_needless = moment == SETTINGS_AT_END && (served || capture->recorder.process.is_forked);
    if (served >> moment & 1 || is_needless) return;
    PyObject *reader = PyDict_GetItemString(PyImport_GetModuleDict(), "caulk_settings");
    if (!reader || capture->recorder.process.role == ROLE_WORKER || py_is_collecting()) return;
    capture->settings_moments |= 1U << moment;
    PyObject *rows = unseen_call(read_rows, reader);
    uint64_t reading = (uint64_t)__builtin_popcount(capture->settings_moments);
    for (Py_ssize_t i = 0; rows && PyList_Check(rows) && i < PyList_GET_SIZE(rows); i++)
        write_row(&capture->recorder.writer, PyList_GET_ITEM(rows, i), reading);
    Py_XDECREF(rows);
}
