#include "report/shareable.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/util.h"

static bool is_on_a_drive(const char *path)
{
    return isalpha((unsigned char)path[0]) && path[1] == ':' && (path[2] == '\\' || path[2] == '/');
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while ((unsigned char)text[length] >= 0x80 || isalnum((unsigned char)text[length]) ||
           (text[length] && strchr("_-.@+", text[length])))
        length++;
    return length;
}

/* A user's name may be two words. */
static size_t user_length(const char *text)
{
    size_t first = name_length(text), second = text[first] == ' ' ? name_length(text + first + 1) : 0;
    size_t both = first + 1 + second;
    return second && text[first + 1] != '.' && (text[both] == '/' || text[both] == '\\') ? both : first;
}

/* How much of the path lies at or above a home folder: the user's own, or one such as /nfs/home/NAME. */
static size_t home_length(const char *path)
{
    const char *own = getenv("HOME");
    size_t length = own ? strlen(own) - str_ends(own, "/") : 0;
    if (length > 1 && !strncmp(path, own, length) && !name_length(path + length)) return length;
    if (str_starts(path, "/root/")) return strlen("/root");
    const char *at = is_on_a_drive(path) ? path + 2 : path;
    for (bool holds_homes = false; *at == '/' || *at == '\\';) {
        at += strspn(at, "/\\");
        size_t name = name_length(at);
        if (holds_homes && name) return (size_t)(at - path) + user_length(at);
        holds_homes = (name == 4 && str_starts(at, "home")) || (name == 5 && str_starts(at, "Users"));
        at += name;
    }
    return 0;
}

const char *shareable_code(struct arena *arena, const char *string)
{
    if (!string || !strpbrk(string, "/\\")) return string;
    struct text out = {0};
    for (const char *at = string; *at;) {
        size_t home = home_length(at), name = name_length(at);
        /* An absolute path can follow `..`, the a or b of a diff, or a short option. After any other name it is not. */
        bool leads_to_root = name <= 2 && (name == 1 ? strchr("ab", *at) != NULL : *at == '.' || *at == '-');
        size_t length = home ? home : max_u64(name, 1) + (name && at[name] == '/' && !leads_to_root);
        text_add(&out, home ? "~" : at, home ? 1 : length);
        at += length;
    }
    return arena_take(arena, &out);
}

static bool is_of_windows(const char *path)
{
    return is_on_a_drive(path) || str_starts(path, "~\\");
}

static const char *shorten_path(struct arena *arena, const char *path)
{
    /* A snapshot may have been taken on Windows. */
    if (is_of_windows(path)) return arena_printf(arena, "…/%s", str_after_last(str_after_last(path, '\\'), '/'));
    if (str_starts(path, "/dev/") || str_starts(path, "/proc/") || !strchr(path + 1, '/')) return path;
    const char *packages = strstr(path, "-packages/");
    if (packages) return packages + strlen("-packages/");
    return arena_printf(arena, "…/%s", str_after_last(path, '/'));
}

static bool starts_path(const char *text)
{
    return text[0] == '/' || str_starts(text, "../") || str_starts(text, "~/") || str_starts(text, "file:/") ||
           is_of_windows(text);
}

/* A string that is a path may have spaces in it. Within a sentence, a path ends at one. */
const char *shareable_words(struct arena *arena, const char *string)
{
    static const char delimiters[] = " '\"`()[]<>=,;";
    if (!string || !strpbrk(string, "/\\")) return string;
    const char *homeless = shareable_code(arena, string);
    if (starts_path(string)) return strpbrk(homeless, "/\\") ? shorten_path(arena, string) : "~";
    string = homeless;
    struct text out = {0};
    for (const char *at = string; *at;) {
        bool is_quoted = at > string && strchr("'\"", at[-1]) && starts_path(at);
        size_t length = max_u64(strcspn(at, is_quoted ? "'\"" : delimiters), 1);
        const char *word = arena_copy(arena, at, length);
        text_put(&out, starts_path(word) ? shorten_path(arena, word) : word);
        at += length;
    }
    return arena_take(arena, &out);
}
