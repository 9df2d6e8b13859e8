#include "capture/core/names.h"

#include "base/text.h"
#include "base/util.h"
#include "capture/core/installed.h"

static char standard_library[NAME_SIZE], own_package[NAME_SIZE], script[NAME_SIZE];

const char *names_utf8(PyObject *string, char *out)
{
    struct text text = {.at = out, .cap = NAME_SIZE};
    out[0] = '\0';
    if (!string || !PyUnicode_Check(string)) return out;
    if (PyUnicode_IS_ASCII(string) && PyUnicode_GET_LENGTH(string) < NAME_SIZE)
        return memcpy(out, PyUnicode_DATA(string), (size_t)PyUnicode_GET_LENGTH(string) + 1);
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(string) && text.count + 8 < NAME_SIZE; i++) {
        Py_UCS4 c = PyUnicode_READ_CHAR(string, i);
        /* Python smuggles a file name's undecodable bytes as these surrogates. */
        if (c >= 0xdc80 && c <= 0xdcff)
            text_add(&text, &(char){(char)(c & 0xff)}, 1);
        else
            text_put_utf8(&text, c ? c : 0xfffd);
    }
    return out;
}

void names_set_libraries(PyObject *standard, PyObject *own)
{
    /* Once: another thread's hook may be reading them. */
    if (standard_library[0]) return;
    names_utf8(standard, standard_library);
    names_utf8(own, own_package);
}

void names_set_script(PyObject *path)
{
    names_utf8(path, script);
}

static bool is_under(const char *file, const char *folder)
{
    return folder[0] && str_starts(file, folder) && file[strlen(folder)] == '/';
}

/* Inductor's cache may be anywhere. A file is named by "c" and a hash, and its folder by the first two of that. */
static bool is_compiled(const char *file)
{
    enum { HASH_LENGTH = 51 };
    const char *name = str_after_last(file, '/');
    bool is_hash = name[0] == 'c' && strspn(name + 1, "abcdefghijklmnopqrstuvwxyz234567") == HASH_LENGTH;
    return strstr(file, "/torchinductor_") || (is_hash && name - file >= 3 && !strncmp(name - 3, name + 1, 2));
}

/* `name` has a slash on each side. Within site-packages, another package may have a folder of that name. */
static bool is_in_package(const char *file, const char *name)
{
    const char *packages = strstr(file, "-packages/");
    return packages ? str_starts(strchr(packages, '/'), name) : strstr(file, name) != NULL;
}

enum author names_author(PyObject *path)
{
    char buffer[NAME_SIZE];
    const char *file = names_utf8(path, buffer);
    if (!file[0]) return AUTHOR_PLUMBING;
    if (str_is(file, script) || str_starts(file, "<ipython-input-") || str_starts(file, "<python-input-"))
        return AUTHOR_USER;
    /* Generated code has a name in angle brackets, or lies in the compiler's cache. */
    if (file[0] == '<' || is_compiled(file) || is_under(file, own_package)) return AUTHOR_PLUMBING;
    if (!strstr(file, "/site-packages/") && !strstr(file, "/dist-packages/")) {
        if (is_under(file, standard_library)) return AUTHOR_PLUMBING;
        if (!installed_has(file)) return AUTHOR_USER;
    }
    return is_in_package(file, "/torch/") || is_in_package(file, "/numpy/") ? AUTHOR_PLUMBING : AUTHOR_PACKAGE;
}

bool names_is_user_file(PyObject *path)
{
    return names_author(path) == AUTHOR_USER;
}
