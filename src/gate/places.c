#include "gate/places.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/util.h"

const char *places_join(struct arena *arena, const char *folder, const char *file)
{
    if (!folder || !folder[0] || file[0] == '/') folder = "";
    char *path = arena_printf(arena, "%s%s%s", folder, folder[0] && !str_ends(folder, "/") ? "/" : "", file);
    for (char *dot; (dot = strstr(path, "/./"));) memmove(dot, dot + 2, strlen(dot + 2) + 1);
    return path;
}

const char *places_resolve(struct arena *arena, const char *folder, const char *file)
{
    char resolved[PATH_MAX];
    const char *path = places_join(arena, folder, file);
    return realpath(path, resolved) ? arena_printf(arena, "%s", resolved) : path;
}

const char *places_inside(const char *path, const char *folder)
{
    size_t length = strlen(folder) - str_ends(folder, "/");
    return !strncmp(path, folder, length) && path[length] == '/' ? path + length + 1 : NULL;
}

const char *places_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && path[1] ? arena_copy(arena, path, max_u64(1, (uint64_t)(slash - path))) : NULL;
}

bool places_is_repository(struct arena *arena, const char *folder)
{
    return !access(places_join(arena, folder, ".git"), F_OK);
}

const char *places_in_repository(struct arena *arena, const char *workspace, const char *folder, const char *file)
{
    const char *path = places_resolve(arena, folder, file), *root = NULL;
    /* The run was made elsewhere, most likely at the root of a checkout. */
    if (access(path, F_OK)) return file[0] == '/' || file[0] == '<' || str_starts(file, "../") ? NULL : file;
    workspace = workspace && workspace[0] ? places_resolve(arena, NULL, workspace) : NULL;
    if (workspace && !places_inside(path, workspace)) workspace = NULL;
    /* In a workspace the outermost counts: the checkout may be in a subfolder, and the file in a submodule. */
    for (const char *above = places_parent(arena, path); above; above = places_parent(arena, above)) {
        if (places_is_repository(arena, above)) root = above;
        if (workspace ? str_is(above, workspace) : root != NULL) break;
    }
    if (!root) root = workspace;
    return root ? places_inside(path, root) : file[0] == '/' ? NULL : file;
}
