/* changes.c: answers the trapped system calls that change files, by making them in the overlay. */
#include <fcntl.h>
#include <stdio.h>

#include "base/util.h"
#include "trial/answers.h"
#include "trial/overlay.h"

enum { NONE = -1 };
enum effect { MAKES, CHANGES, CHANGES_LINK };

/* Calls that stay the same but for their path. The numbers are positions of arguments. */
static const struct by_path {
    long number;
    enum effect effect;
    int folder, path, flags;
} by_path[] = {
    {SYS_mkdirat, MAKES, 0, 1, NONE},
    {SYS_mknodat, MAKES, 0, 1, NONE},
    {SYS_symlinkat, MAKES, 1, 2, NONE},
    {SYS_truncate, CHANGES, NONE, 0, NONE},
    {SYS_fchmodat, CHANGES, 0, 1, NONE},
    {SYS_fchownat, CHANGES, 0, 1, 4},
    {SYS_utimensat, CHANGES, 0, 1, 3},
    {SYS_setxattr, CHANGES, NONE, 0, NONE},
    {SYS_lsetxattr, CHANGES_LINK, NONE, 0, NONE},
    {SYS_removexattr, CHANGES, NONE, 0, NONE},
    {SYS_lremovexattr, CHANGES_LINK, NONE, 0, NONE},
#ifdef SYS_open
    {SYS_mkdir, MAKES, NONE, 0, NONE},
    {SYS_mknod, MAKES, NONE, 0, NONE},
    {SYS_symlink, MAKES, NONE, 1, NONE},
    {SYS_chmod, CHANGES, NONE, 0, NONE},
    {SYS_chown, CHANGES, NONE, 0, NONE},
    {SYS_lchown, CHANGES_LINK, NONE, 0, NONE},
    {SYS_utime, CHANGES, NONE, 0, NONE},
    {SYS_utimes, CHANGES, NONE, 0, NONE},
    {SYS_futimesat, CHANGES, 0, 1, NONE},
#endif
};

#define PATH(position) ((const char *)call->arguments[position])
#define NUMBER(position) ((int)call->arguments[position])

/* A descriptor that can only read may still change its file's mode, owner and times. It is the first argument. */
static long change_by_descriptor(struct call *call)
{
    struct place *place = overlay_find_open(NUMBER(0), &(struct place){.error = 0});
    if (place->is_direct || str_starts(place->name, "/proc/")) return trial_call(call->number, call->arguments);
    /* What was removed since is the user's own file, and the trial has no other by that name. */
    if (!place_mode(place)) return place->is_gone ? 0 : fail_with(EBADF);
    const char *copy = overlay_changing(place, true);
    long file = copy ? KERNEL(SYS_openat, AT_FDCWD, copy, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (file < 0) return -1;
    call->arguments[0] = file;
    long result = trial_call(call->number, call->arguments);
    KERNEL(SYS_close, file);
    return result;
}

static long change_by_path(struct call *call, const struct by_path *form)
{
    const char *path = PATH(form->path);
    int flags = form->flags == NONE ? 0 : NUMBER(form->flags);
    if (form->effect == CHANGES && form->folder != NONE && (!path || (!path[0] && flags & AT_EMPTY_PATH)))
        return change_by_descriptor(call);
    /* A slash at the end of a name to be made follows no link. */
    char bare[PATH_MAX];
    size_t length = form->effect == MAKES && path ? strlen(path) : 0;
    if (length > 1 && length < sizeof bare && path[length - 1] == '/') {
        path = memcpy(bare, path, length);
        bare[length - 1] = '\0';
    }
    struct place *place = PLACE(form->folder == NONE ? AT_FDCWD : NUMBER(form->folder), path,
                                form->effect == CHANGES && !(flags & AT_SYMLINK_NOFOLLOW));
    path = form->effect == MAKES ? overlay_making(place, false) : overlay_changing(place, true);
    call->arguments[form->path] = (long)path;
    return path ? trial_call(call->number, call->arguments) : -1;
}

static long make_link(int old_folder, const char *old, int folder, const char *path, int flags)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", old_folder);
    if (old && !old[0] && flags & AT_EMPTY_PATH) old = link, flags = AT_SYMLINK_FOLLOW;
    struct place *source = PLACE(old_folder, old, flags & AT_SYMLINK_FOLLOW);
    if (!place_mode(source)) return fail_with(source->error ? source->error : ENOENT);
    path = overlay_making(PLACE(folder, path, false), false);
    old = path ? overlay_changing(source, true) : NULL;
    return old ? KERNEL(SYS_linkat, old_folder, old, folder, path, flags) : -1;
}

static long move(int old_folder, const char *old, int folder, const char *path, int flags)
{
    int result = overlay_rename(PLACE(old_folder, old, false), PLACE(folder, path, false), (unsigned)flags);
    place_forget_folders();
    return result;
}

static long remove_name(int folder, const char *path, int flags)
{
    int result = overlay_remove(PLACE(folder, path, false), flags & AT_REMOVEDIR);
    if (flags & AT_REMOVEDIR) place_forget_folders();
    return result;
}

bool changes_answer(struct call *call, long *result)
{
    /* clang-format off */
    switch (call->number) {
    case SYS_openat: *result = overlay_open(NUMBER(0), PATH(1), NUMBER(2), NUMBER(3), false); return true;
    case SYS_unlinkat: *result = remove_name(NUMBER(0), PATH(1), NUMBER(2)); return true;
    case SYS_linkat: *result = make_link(NUMBER(0), PATH(1), NUMBER(2), PATH(3), NUMBER(4)); return true;
    case SYS_renameat: *result = move(NUMBER(0), PATH(1), NUMBER(2), PATH(3), 0); return true;
    case SYS_renameat2: *result = move(NUMBER(0), PATH(1), NUMBER(2), PATH(3), NUMBER(4)); return true;
    case SYS_fchmod: case SYS_fchown: case SYS_fsetxattr: case SYS_fremovexattr: case SYS_ioctl:
        *result = change_by_descriptor(call); return true;
#ifdef SYS_open
    case SYS_open: *result = overlay_open(AT_FDCWD, PATH(0), NUMBER(1), NUMBER(2), false); return true;
    case SYS_creat: *result = overlay_open(AT_FDCWD, PATH(0), O_WRONLY | O_CREAT | O_TRUNC, NUMBER(1), false); return true;
    case SYS_unlink: *result = remove_name(AT_FDCWD, PATH(0), 0); return true;
    case SYS_rmdir: *result = remove_name(AT_FDCWD, PATH(0), AT_REMOVEDIR); return true;
    case SYS_link: *result = make_link(AT_FDCWD, PATH(0), AT_FDCWD, PATH(1), 0); return true;
    case SYS_rename: *result = move(AT_FDCWD, PATH(0), AT_FDCWD, PATH(1), 0); return true;
#endif
    default: break;
    }
    /* clang-format on */
    for (const struct by_path *form = by_path; form < by_path + COUNT_OF(by_path); form++)
        if (form->number == call->number) return *result = change_by_path(call, form), true;
    return false;
}
