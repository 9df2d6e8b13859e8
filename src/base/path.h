/* path.h: the names of files and folders. Results live in the arena. */
#ifndef CAULK_PATH_H
#define CAULK_PATH_H

#include <stdbool.h>

struct arena;

/* By the text alone. `folder` may be NULL. */
const char *path_join(struct arena *arena, const char *folder, const char *file);
/* The same, and where the file exists, absolute and without symbolic links. */
const char *path_resolve(struct arena *arena, const char *folder, const char *file);
/* The path relative to the folder, or NULL if it lies outside. */
const char *path_inside(const char *path, const char *folder);
/* Of an absolute path. NULL for the root. */
const char *path_parent(struct arena *arena, const char *path);
bool path_is_repository(struct arena *arena, const char *folder);
/* An absolute path without `.`, `..` or doubled slashes, as os.path.normpath gives it. */
const char *path_normal(struct arena *arena, const char *path);

#endif
