/* place.h: finds what a path stands for in a trial, whose own files lie over the real ones.
 *
 * A copy in the mirror hides the real file, and so does a mark in `gone`. A real file that was renamed is not copied:
 * the mirror has a stub for it, which is a link to PLACE_STUB and the file's real name. Every link is resolved here, so
 * a file has one name however it is reached. Nothing here allocates. */
#ifndef CAULK_TRIAL_PLACE_H
#define CAULK_TRIAL_PLACE_H

#include "trial/trial.h"

#define PLACE_STUB "/././."

struct place {
    char copy[PATH_MAX];   /* the mirror's path, which ends in `name` */
    char origin[PATH_MAX]; /* what a stub links to */
    const char *name;      /* absolute, as the program knows it */
    const char *real;      /* the user's file, relative to `folder` */
    int folder;
    int error;        /* why the path leads to no folder's entry, or 0 */
    mode_t copy_mode; /* 0 without a copy */
    mode_t real_mode; /* 0 where there is no real file, or it was removed */
    off_t real_size;
    bool is_direct; /* it lies where writes are real */
    bool is_stub, is_gone;
};

/* `follow` is about a link at the end of the path. */
struct place *place_find(int folder, const char *path, bool follow, struct place *out);
/* The place lives until the function returns. */
#define PLACE(folder, path, follow)                                                                                    \
    place_find(folder, path, follow, (struct place *)__builtin_alloca(sizeof(struct place)))

/* After a folder was made in the mirror, removed or renamed. */
void place_forget_folders(void);

/* 0 where nothing has that name. */
static inline mode_t place_mode(const struct place *place)
{
    return place->copy_mode ? place->copy_mode : place->real_mode;
}

/* The program's name for a path that may lie in a mirror. */
const char *place_unmirrored(const char *path);
/* The kernel's name for an open file, or "". */
const char *place_name_of(int file, char name[static PATH_MAX]);
bool place_lies_in(const char *path, const char *folder);

#endif
