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

bool names_is_user_file(PyObject *path)
{
    char buffer[NAME_SIZE];
    const char *file = names_utf8(path, buffer);
    if (str_is(file, script)) return file[0] != '\0';
    if (str_starts(file, "<ipython-input-") || str_starts(file, "<python-input-")) return true;
    /* Generated code has a name in angle brackets, or lies in the compiler's cache. */
    if (!file[0] || file[0] == '<' || strstr(file, "/torchinductor_")) return false;
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/")) return false;
    return !is_under(file, standard_library) && !is_under(file, own_package) && !installed_has(file);
}
