/* overlay.h: a trial's view of the file system, in which nothing that it writes reaches the user's files.
 *
 * The folder in CAULK_TRIAL has `files`, a mirror of / with a copy of each file that was written or patched, and
 * `gone`, with a mark for each that was removed. A copy hides the real file. Paths under a prefix in
 * CAULK_TRIAL_DIRECT are left alone. Nothing here allocates: malloc itself may be the caller. */
#ifndef CAULK_OVERLAY_H
#define CAULK_OVERLAY_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

struct place {
    char copy[PATH_MAX]; /* the mirror's path, which ends in `name` */
    const char *name;    /* absolute, as the program knows it */
    const char *real;    /* the user's file, relative to the descriptor that the program gave */
    int folder;
    bool is_direct, is_gone;
    mode_t copy_mode; /* 0 without a copy */
};

/* `follow` is about a link at the end of the path. Never fails: what cannot be resolved is left to the kernel, which
 * will refuse it too. */
void overlay_find(int folder, const char *path, bool follow, struct place *out);
/* The path to read, which is "" for a file that was removed. A real folder comes before its copy. */
const char *overlay_reading(const struct place *place);
/* Readies the place for a new file, and returns the path to make. NULL, with errno, if there can be none. */
const char *overlay_making(struct place *place, bool may_exist);
/* Copies the real file if there is no copy yet, and returns the path to change. NULL with errno. */
const char *overlay_changing(struct place *place, bool keep_contents);
int overlay_remove(struct place *place, bool is_folder);
int overlay_rename(struct place *from, struct place *to, unsigned flags);

/* 0 where nothing has that name. */
mode_t overlay_mode(const struct place *place);
/* The program's name for a path that may lie in the mirror. */
const char *overlay_unmirrored(const char *path);
/* The kernel's own fstatat. */
int overlay_stat(int folder, const char *path, struct stat *status, int flags);

#endif
