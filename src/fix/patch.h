/* patch.h: changed versions of the user's files, and how they are written in their place. */
#ifndef CAULK_PATCH_H
#define CAULK_PATCH_H

#include <time.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/vec.h"

struct err;

enum { MAX_PATCHED_FILES = 32, MAX_SOURCE_SIZE = 8 << 20 };

/* Texts live in an arena. */
struct changed_file {
    const char *path; /* absolute, as the program opens it */
    struct text before, after;
};

struct patch {
    struct changed_file files[MAX_PATCHED_FILES];
    size_t count;
};

/* NULL if the patch leaves that file alone. */
const struct changed_file *patch_find(const struct patch *patch, const char *path);
/* Sets a file's text. A file that is already changed keeps its first `before`. False if there are too many. */
bool patch_set(struct patch *patch, struct changed_file file);

/* The folder that a diff's paths start from: `folder` if all the files are in it, or else the nearest above. */
const char *patch_root(struct arena *arena, const struct patch *patch, const char *folder);

/* Writes all the files or none. It refuses if one is no longer `before`, or was touched after `since`. */
int patch_apply(const struct patch *patch, struct timespec since, struct err *err);

#endif
