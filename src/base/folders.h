/* folders.h: whole trees of files. */
#ifndef CAULK_FOLDERS_H
#define CAULK_FOLDERS_H

#include <glob.h>
#include <stddef.h>

struct arena;
struct err;
struct stat;
struct text;

/* Makes the folders above the path first. */
int folders_put_file(const char *path, const struct text *contents, int mode, struct err *err);
/* Writes a new file beside the target, with the owner and mode of `like` as far as that is allowed. *draft is set as
 * soon as it exists, and is the caller's to rename or remove. */
int folders_put_draft(struct arena *arena, const char *target, const struct stat *like, const struct text *contents,
                      const char **draft, struct err *err);
/* By way of a draft, so that a reader or a full disk never leaves half a file. A symbolic link stays one. */
int folders_replace_file(const char *path, const struct text *contents, struct err *err);
/* The file's bytes, in the arena. Empty, with `failed` set, if it cannot be read or is over the limit. */
struct text folders_get_file(struct arena *arena, const char *path, size_t limit);
/* Shows the visitor each plain file under the folder, in the order of their names. Links are not followed. */
void folders_visit(const char *folder, void (*visit)(void *context, const char *path), void *context);
/* The sorted matches of a pattern inside a folder, whose own name is taken literally. */
glob_t folders_list(struct arena *arena, const char *folder, const char *pattern);
void folders_remove(const char *folder);

#endif
