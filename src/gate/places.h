/* places.h: where a file that a report names lies in this machine's folders. Paths live in the arena. */
#ifndef CAULK_PLACES_H
#define CAULK_PLACES_H

#include <stdbool.h>

struct arena;

/* By the text alone. `folder` may be NULL. */
const char *places_join(struct arena *arena, const char *folder, const char *file);
/* The same, and where the file exists, absolute and without symbolic links. */
const char *places_resolve(struct arena *arena, const char *folder, const char *file);
/* The path relative to the folder, or NULL if it lies outside. */
const char *places_inside(const char *path, const char *folder);
/* Of an absolute path. NULL for the root. */
const char *places_parent(struct arena *arena, const char *path);
bool places_is_repository(struct arena *arena, const char *folder);
/* The file relative to its repository, or NULL if it belongs to none. `workspace` is the folder that a CI job checks
 * out into, or NULL. */
const char *places_in_repository(struct arena *arena, const char *workspace, const char *folder, const char *file);

#endif
