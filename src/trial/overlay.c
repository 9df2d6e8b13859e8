#include "trial/overlay.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "trial/copy.h"
#include "trial/deferred.h"
#include "trial/mappings.h"

enum { NO_REPLACE = 1 }; /* renameat2's flag */

const char *overlay_reading(const struct place *place)
{
    if (place->copy_mode) return S_ISDIR(place->copy_mode) && S_ISDIR(place->real_mode) ? place->real : place->copy;
    if (!place->is_gone) return place->real;
    /* Paths that fail in the same way. */
    if (place->error == ELOOP) return trial_get()->loop;
    return place->error == ENOTDIR ? "/dev/null/gone" : "/proc/gone";
}

static const char *refuse(int why)
{
    errno = why;
    return NULL;
}

static bool make_folder(const char *path)
{
    bool exists = !KERNEL(SYS_mkdirat, AT_FDCWD, path, 0700) || errno == EEXIST;
    place_forget_folders();
    return exists;
}

static bool mirror_parents(struct place *place)
{
    char *name = place->copy + (place->name - place->copy), *last = strrchr(name, '/');
    *last = '\0';
    bool exists = trial_mode_of(AT_FDCWD, place->copy, 0);
    *last = '/';
    for (char *slash = name; !exists && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        bool is_made = make_folder(place->copy);
        *slash = '/';
        if (!is_made) return false;
    }
    place_forget_folders(); /* whoever made them may not have got so far */
    return true;
}

const char *overlay_making(struct place *place, bool may_exist)
{
    if (place->is_direct) return place->real;
    if (place->error) return refuse(place->error);
    if (!may_exist && place_mode(place)) return refuse(EEXIST);
    /* Another program may have removed the file that a stub leads to, which must not be made through it. */
    if (place->is_stub && !place->real_mode) KERNEL(SYS_unlinkat, AT_FDCWD, place->copy, 0);
    return mirror_parents(place) ? place->copy : NULL;
}

/* The files in /proc of the trial's own processes end with them. */
static bool is_own_process(const struct place *place)
{
    return str_starts(place->name, "/proc/") && trial_includes((int)strtol(place->name + strlen("/proc/"), NULL, 10));
}

const char *overlay_changing(struct place *place, bool keep_contents)
{
    if (place->is_direct) return place->real;
    if (place->copy_mode) return place->copy;
    if (!place->real_mode) return refuse(place->error ? place->error : ENOENT);
    if (is_own_process(place)) return place->name;
    if (!mirror_parents(place) ||
        (S_ISDIR(place->real_mode) ? !make_folder(place->copy) : copy_up(place, keep_contents)))
        return NULL;
    if (S_ISREG(place->real_mode)) deferred_follow(place);
    place->copy_mode = place->real_mode;
    place->is_stub = false;
    return place->copy;
}

int overlay_catch_up(struct place *place)
{
    if (place->is_stub || place->real_size <= COPY_CHEAP_BYTES || !mappings_were_written(place->name)) return 0;
    return overlay_changing(place, true) ? 0 : -1;
}

/* One that is older than the trial is somebody's window. */
static bool is_foreign_terminal(const struct place *place)
{
    char link[TRIAL_PATH];
    struct stat terminal, start;
    snprintf(link, sizeof link, "%s/" ISOLATION_LIBRARY, trial_get()->folder);
    if (!str_starts(place->name, "/dev/pts/") || str_is(place->name, "/dev/pts/ptmx") ||
        KERNEL(SYS_newfstatat, AT_FDCWD, place->name, &terminal) ||
        KERNEL(SYS_newfstatat, AT_FDCWD, link, &start, AT_SYMLINK_NOFOLLOW))
        return false;
    return terminal.st_ctime < start.st_mtime ||
           (terminal.st_ctime == start.st_mtime && terminal.st_ctim.tv_nsec < start.st_mtim.tv_nsec);
}

/* The path by which to write to something real that is no plain file. */
static const char *writing_special(const struct place *place)
{
    if (S_ISDIR(place->real_mode)) return refuse(EISDIR);
    if (S_ISCHR(place->real_mode)) return is_foreign_terminal(place) ? "/dev/null" : place->real;
    if (S_ISBLK(place->real_mode))
        trial_stop("it was about to write to the disk %s, which caulk cannot hold back", place->name);
    if (S_ISLNK(place->real_mode)) return is_own_process(place) ? place->real : refuse(ELOOP);
    if (!S_ISFIFO(place->real_mode) || trial_get()->settings.allows_network) return place->real;
    trial_refuse("a write to the pipe %s", place->name);
    return refuse(ENXIO);
}

static const char *writing(struct place *place, int flags)
{
    if (place->is_direct) return place->real;
    if ((flags & O_TMPFILE) == O_TMPFILE)
        return S_ISDIR(place_mode(place)) ? overlay_changing(place, false) : refuse(ENOENT);
    if (flags & O_CREAT && (flags & O_EXCL || !place_mode(place))) return overlay_making(place, !(flags & O_EXCL));
    if (!place->copy_mode && place->real_mode && !S_ISREG(place->real_mode)) return writing_special(place);
    return overlay_changing(place, !(flags & O_TRUNC));
}

/* A descriptor that is opened through a stub knows only the file's old name. */
static void note_new_name(const struct place *place)
{
    char note[TRIAL_PATH];
    KERNEL(SYS_unlinkat, AT_FDCWD, trial_mark_path(note, "renamed", hash_string(place->real)), 0);
    KERNEL(SYS_symlinkat, place->name, AT_FDCWD, note);
}

struct place *overlay_find_open(int file, struct place *out)
{
    char link[32], name[PATH_MAX], note[TRIAL_PATH];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    trial_mark_path(note, "renamed", hash_string(place_name_of(file, name)));
    place_find(AT_FDCWD, trial_mode_of(AT_FDCWD, note, AT_SYMLINK_NOFOLLOW) ? note : link, true, out);
    if (!out->is_stub) out->real = out->name;
    return out;
}

int overlay_open(int folder, const char *path, int flags, mode_t mode, bool may_defer)
{
    bool is_exclusive = flags & O_CREAT && flags & O_EXCL;
    struct place *place = PLACE(folder, path, !(flags & O_NOFOLLOW) && !is_exclusive);
    bool writes = !(flags & O_PATH) && flags & (O_ACCMODE | O_CREAT | O_TRUNC);
    if (!place->copy_mode && !place->is_direct && S_ISREG(place->real_mode) && !is_exclusive) {
        if (overlay_catch_up(place)) return -1;
        if (writes && KERNEL(SYS_faccessat, folder, place->real, W_OK) && flags & O_ACCMODE) return -1;
        int deferred = writes && may_defer && !place->copy_mode ? deferred_open(place, flags) : -1;
        if (deferred >= 0) return deferred;
    }
    if (place->is_stub && !writes) note_new_name(place);
    const char *chosen = writes ? writing(place, flags) : overlay_reading(place);
    return chosen || !path ? (int)KERNEL(SYS_openat, folder, chosen, flags, mode) : -1;
}

static int mark_gone(struct place *place)
{
    /* Under a stub, the mark is there already if it is needed. */
    if (!place->real_mode || place->is_stub) return 0;
    return mirror_parents(place) ? trial_mark("gone", hash_string(place->name)) : -1;
}

static const char *next_entry(DIR *folder)
{
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (!str_is(entry->d_name, ".") && !str_is(entry->d_name, "..")) return entry->d_name;
    return NULL;
}

static bool is_empty(const char *name)
{
    DIR *folder = opendir(name);
    bool has_entry = next_entry(folder);
    if (folder) closedir(folder);
    return folder && !has_entry;
}

/* Why the place cannot give way, as a folder or as a file, or 0. */
static int obstacle_to_removal(const struct place *place, bool is_folder)
{
    if (S_ISDIR(place_mode(place)) != is_folder) return is_folder ? ENOTDIR : EISDIR;
    return is_folder && !is_empty(place->name) ? ENOTEMPTY : 0;
}

int overlay_remove(struct place *place, bool is_folder)
{
    int flags = is_folder ? AT_REMOVEDIR : 0;
    if (place->is_direct) return (int)KERNEL(SYS_unlinkat, place->folder, place->real, flags);
    int error = place->error ? place->error : place_mode(place) ? obstacle_to_removal(place, is_folder) : ENOENT;
    if (error) return fail_with(error);
    if (mark_gone(place)) return -1;
    return place->copy_mode || place->is_stub ? (int)KERNEL(SYS_unlinkat, AT_FDCWD, place->copy, flags) : 0;
}

static int make_stub(struct place *place)
{
    snprintf(place->origin, sizeof place->origin, PLACE_STUB "%s", place->name);
    return mirror_parents(place) ? (int)KERNEL(SYS_symlinkat, place->origin, AT_FDCWD, place->copy) : -1;
}

/* Puts all that the place shows into the mirror, where it can be moved. The view stays the same. */
static int detach(struct place *place, bool may_stub)
{
    bool is_real_file = !place->copy_mode && !S_ISDIR(place->real_mode) && !S_ISLNK(place->real_mode);
    if (!may_stub || !is_real_file || deferred_was_opened(place)) {
        if (!overlay_changing(place, true)) return -1;
    } else if (!place->is_stub && make_stub(place)) {
        return -1;
    }
    int result = 0;
    if (S_ISDIR(place->copy_mode) && (place->real_mode || !may_stub)) {
        DIR *folder = opendir(place->name);
        struct place *inner = malloc(sizeof *inner);
        if (!folder || !inner) result = -1;
        for (const char *name; !result && (name = next_entry(folder));)
            result = detach(place_find(dirfd(folder), name, false, inner), may_stub);
        free(inner);
        if (folder) closedir(folder);
    }
    return result ? result : mark_gone(place);
}

int overlay_rename(struct place *from, struct place *to, unsigned flags)
{
    if (from->error || to->error) return fail_with(from->error ? from->error : to->error);
    if (!place_mode(from)) return fail_with(ENOENT);
    if (flags & ~NO_REPLACE) return fail_with(EINVAL);
    if (place_mode(to) && flags) return fail_with(EEXIST);
    if (str_is(from->name, to->name)) return 0;
    if (place_lies_in(to->name, from->name)) return fail_with(EINVAL);
    if (place_lies_in(from->name, to->name)) return fail_with(ENOTEMPTY);
    int error = place_mode(to) ? obstacle_to_removal(to, S_ISDIR(place_mode(from))) : 0;
    if (error) return fail_with(error);
    if (!from->is_direct && detach(from, !to->is_direct)) return -1;
    const char *target = overlay_making(to, true);
    if (!target || KERNEL(SYS_renameat, from->folder, from->is_direct ? from->real : from->copy, to->folder, target))
        return -1;
    return to->is_direct ? 0 : mark_gone(to);
}
