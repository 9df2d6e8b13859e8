#include "base/path.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/util.h"

const char *path_join(struct arena *arena, const char *folder, const char *file)
{
    if (!folder || !folder[0] || file[0] == '/') folder = "";
    char *path = arena_printf(arena, "%s%s%s", folder, folder[0] && !str_ends(folder, "/") ? "/" : "", file);
    for (char *dot; (dot = strstr(path, "/./"));) memmove(dot, dot + 2, strlen(dot + 2) + 1);
    return path;
}

const char *path_resolve(struct arena *arena, const char *folder, const char *file)
{
    char resolved[PATH_MAX];
    const char *path = path_join(arena, folder, file);
    return realpath(path, resolved) ? arena_printf(arena, "%s", resolved) : path;
}

const char *path_inside(const char *path, const char *folder)
{
    size_t length = strlen(folder) - str_ends(folder, "/");
    return !strncmp(path, folder, length) && path[length] == '/' ? path + length + 1 : NULL;
}

const char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && path[1] ? arena_copy(arena, path, max_u64(1, (uint64_t)(slash - path))) : NULL;
}

bool path_is_repository(struct arena *arena, const char *folder)
{
    return !access(path_join(arena, folder, ".git"), F_OK);
}

const char *path_normal(struct arena *arena, const char *path)
{
    struct text plain = {0};
    for (char *rest = arena_printf(arena, "%s", path), *part; (part = strsep(&rest, "/"));) {
        if (str_is(part, "..") && plain.count) text_cut(&plain, (size_t)(strrchr(plain.at, '/') - plain.at));
        if (part[0] && !str_is(part, ".") && !str_is(part, "..")) text_printf(&plain, "/%s", part);
    }
    return arena_take(arena, &plain);
}
