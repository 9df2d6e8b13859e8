#include "trial/overlay.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

enum { MAX_LINKS = 40 };

static char mirror[PATH_MAX / 2], marks[PATH_MAX / 2], direct[PATH_MAX];
static size_t mirror_length;

/* Another library's constructor may open a file before this one runs. */
__attribute__((constructor)) static void configure(void)
{
    const char *folder = mirror_length ? NULL : getenv("CAULK_TRIAL"), *prefixes = getenv("CAULK_TRIAL_DIRECT");
    if (!folder) return;
    snprintf(direct, sizeof direct, "%s", prefixes ? prefixes : "");
    snprintf(marks, sizeof marks, "%s/gone", folder);
    snprintf(mirror, sizeof mirror, "%s/files", folder);
    mirror_length = strnlen(mirror, sizeof mirror);
}

int overlay_stat(int folder, const char *path, struct stat *status, int flags)
{
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

static mode_t mode_of(int folder, const char *path, int flags)
{
    struct stat status;
    return overlay_stat(folder, path, &status, flags) ? 0 : status.st_mode;
}

static bool lies_in(const char *path, const char *prefix, size_t length)
{
    return length && !strncmp(path, prefix, length) && (!path[length] || path[length] == '/');
}

const char *overlay_unmirrored(const char *path)
{
    return lies_in(path, mirror, mirror_length) && path[mirror_length] ? path + mirror_length : path;
}

static bool is_direct(const char *name)
{
    for (const char *prefix = direct; *prefix; prefix += strspn(prefix, ":")) {
        size_t length = strcspn(prefix, ":");
        if (lies_in(name, prefix, length)) return true;
        prefix += length;
    }
    return false;
}

static const char *mark_of(const char *name, char *path, size_t size)
{
    snprintf(path, size, "%s/%016" PRIx64, marks, hash_bytes(name, strlen(name)));
    return path;
}

static bool is_marked(const char *name)
{
    char path[sizeof marks + 32];
    return mode_of(AT_FDCWD, mark_of(name, path, sizeof path), 0);
}

static bool folder_name(int folder, char *name)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    long length = folder == AT_FDCWD ? syscall(SYS_getcwd, name, PATH_MAX)
                                     : syscall(SYS_readlinkat, AT_FDCWD, link, name, PATH_MAX - 1);
    if (length <= 0 || length > PATH_MAX || name[0] != '/') return false;
    if (folder != AT_FDCWD) name[length] = 0;
    return true;
}

/* Puts `head` before the part of the path that is still to be walked. */
static bool prepend(char *rest, const char *head, size_t length, const char *tail)
{
    if (length + strlen(tail) + 2 > PATH_MAX) return false;
    memmove(rest + length + 1, tail, strlen(tail) + 1);
    memcpy(rest, head, length);
    rest[length] = '/';
    return true;
}

/* Only links in the mirror are followed here. A real link is a name like any other, so its copy hides it. */
static bool walk(char *rest, bool follow, struct place *out)
{
    char *name = out->copy + mirror_length, *end = name, target[PATH_MAX];
    int links = 0, below_mirror = 0;
    out->copy_mode = S_IFDIR;
    for (const char *part = rest, *next; *(part += strspn(part, "/")); part = next) {
        size_t length = strcspn(part, "/");
        next = part + length;
        if (length == 1 && *part == '.') continue;
        if (length == 2 && str_starts(part, "..")) {
            while (end > name && *--end != '/') continue;
            *end = 0;
            below_mirror -= below_mirror > 0;
            if (!below_mirror) out->copy_mode = S_IFDIR, out->is_gone = false;
            continue;
        }
        if (end + length + 2 > out->copy + PATH_MAX) return false;
        char *parent_end = end;
        *end++ = '/';
        *(end = mempcpy(end, part, length)) = 0;
        out->copy_mode = below_mirror ? 0 : mode_of(AT_FDCWD, out->copy, AT_SYMLINK_NOFOLLOW);
        if (!out->copy_mode && !below_mirror++) out->is_gone = is_marked(name);
        if (!S_ISLNK(out->copy_mode) || (!follow && !*next)) continue;
        long size = syscall(SYS_readlinkat, AT_FDCWD, out->copy, target, sizeof target);
        if (size <= 0 || ++links > MAX_LINKS || !prepend(rest, target, (size_t)size, next)) return false;
        *(end = target[0] == '/' ? name : parent_end) = 0;
        out->copy_mode = S_IFDIR;
        out->real = name;
        next = rest;
    }
    if (end == name) memcpy(name, "/", 2);
    return true;
}

void overlay_find(int folder, const char *path, bool follow, struct place *out)
{
    char rest[PATH_MAX], start[PATH_MAX] = "";
    int saved_errno = errno;
    configure();
    out->name = out->copy + mirror_length;
    out->real = path;
    out->folder = folder;
    out->is_gone = false;
    memcpy(out->copy, mirror, mirror_length + 1);
    bool is_known = mirror_length && path && path[0] && (path[0] == '/' || folder_name(folder, start));
    const char *base = overlay_unmirrored(start);
    if (base != start) out->real = out->name;
    is_known = is_known && prepend(rest, base, strlen(base), path) && walk(rest, follow, out);
    out->is_direct = !is_known || is_direct(out->name);
    if (!is_known) out->real = path;
    if (out->is_direct) out->copy_mode = 0;
    errno = saved_errno;
}

static mode_t real_mode(const struct place *place, int flags)
{
    bool is_gone = place->copy_mode ? is_marked(place->name) : place->is_gone;
    return is_gone ? 0 : mode_of(place->folder, place->real, flags);
}

mode_t overlay_mode(const struct place *place)
{
    return place->copy_mode ? place->copy_mode : real_mode(place, AT_SYMLINK_NOFOLLOW);
}

const char *overlay_reading(const struct place *place)
{
    if (!place->copy_mode) return place->is_gone ? "" : place->real;
    return S_ISDIR(place->copy_mode) && S_ISDIR(real_mode(place, 0)) ? place->real : place->copy;
}

static const char *refuse(int why)
{
    errno = why;
    return NULL;
}

static bool mirror_parents(struct place *place)
{
    char *name = place->copy + mirror_length, *last = strrchr(name, '/');
    *last = 0;
    bool exists = S_ISDIR(mode_of(AT_FDCWD, place->copy, 0));
    if (!exists && !is_marked(name) && S_ISDIR(mode_of(AT_FDCWD, name, 0))) {
        for (char *slash = name; (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = 0;
            syscall(SYS_mkdirat, AT_FDCWD, place->copy, 0700);
        }
        exists = !syscall(SYS_mkdirat, AT_FDCWD, place->copy, 0700) || errno == EEXIST;
    }
    *last = '/';
    return exists;
}

const char *overlay_making(struct place *place, bool may_exist)
{
    if (place->is_direct) return place->real;
    if (!may_exist && overlay_mode(place)) return refuse(EEXIST);
    return mirror_parents(place) ? place->copy : refuse(ENOENT);
}

/* Under another name first, since several ranks may copy one log at once. */
static bool copy_file(const struct place *place, mode_t mode, bool keep_contents)
{
    char draft[sizeof marks + 32];
    snprintf(draft, sizeof draft, "%s/draft%ld", marks, syscall(SYS_gettid));
    long to = syscall(SYS_openat, AT_FDCWD, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode & 0777);
    long from = keep_contents ? syscall(SYS_openat, place->folder, place->real, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t sent = keep_contents;
    while (sent > 0) sent = TEMP_FAILURE_RETRY(sendfile((int)to, (int)from, NULL, 1 << 30));
    bool is_copied =
        to >= 0 && !sent && (!syscall(SYS_linkat, AT_FDCWD, draft, AT_FDCWD, place->copy, 0) || errno == EEXIST);
    int saved_errno = errno;
    if (from >= 0) close((int)from);
    if (to >= 0) close((int)to);
    syscall(SYS_unlinkat, AT_FDCWD, draft, 0);
    errno = saved_errno;
    return is_copied;
}

const char *overlay_changing(struct place *place, bool keep_contents)
{
    if (place->is_direct) return place->real;
    if (place->copy_mode) return place->copy;
    mode_t mode = real_mode(place, 0);
    if (mode && !S_ISREG(mode) && !S_ISDIR(mode)) return place->real;
    if (!mode || !mirror_parents(place)) return refuse(ENOENT);
    bool is_copied = S_ISDIR(mode) ? !syscall(SYS_mkdirat, AT_FDCWD, place->copy, 0700) || errno == EEXIST
                                   : copy_file(place, mode, keep_contents);
    if (is_copied) place->copy_mode = mode;
    return is_copied ? place->copy : NULL;
}

static int mark_gone(struct place *place)
{
    char path[sizeof marks + 32];
    if (!real_mode(place, AT_SYMLINK_NOFOLLOW)) return 0;
    mirror_parents(place);
    return (int)syscall(SYS_mknodat, AT_FDCWD, mark_of(place->name, path, sizeof path), S_IFREG | 0600, 0);
}

static bool is_empty(const char *name)
{
    DIR *folder = opendir(name);
    int entries = 0;
    for (const struct dirent *entry; folder && !entries && (entry = readdir(folder));)
        entries += !str_is(entry->d_name, ".") && !str_is(entry->d_name, "..");
    if (folder) closedir(folder);
    return !entries;
}

int overlay_remove(struct place *place, bool is_folder)
{
    int flags = is_folder ? AT_REMOVEDIR : 0;
    if (place->is_direct) return (int)syscall(SYS_unlinkat, place->folder, place->real, flags);
    mode_t mode = overlay_mode(place);
    int failure = !mode                                 ? ENOENT
                  : S_ISDIR(mode) != is_folder          ? (is_folder ? ENOTDIR : EISDIR)
                  : is_folder && !is_empty(place->name) ? ENOTEMPTY
                                                        : 0;
    if (failure) return refuse(failure), -1;
    if (place->copy_mode && syscall(SYS_unlinkat, AT_FDCWD, place->copy, flags)) return -1;
    return mark_gone(place);
}

int overlay_rename(struct place *from, struct place *to, unsigned flags)
{
    /* As in the kernel's overlays, a real folder cannot move. shutil.move and mv then copy it. */
    bool replaces_folder = !to->is_direct && S_ISDIR(real_mode(to, AT_SYMLINK_NOFOLLOW));
    if (!from->is_direct && S_ISDIR(real_mode(from, AT_SYMLINK_NOFOLLOW))) return refuse(EXDEV), -1;
    if (replaces_folder && !is_empty(to->name)) return refuse(ENOTEMPTY), -1;
    const char *source = overlay_changing(from, true);
    const char *target = source ? overlay_making(to, !(flags & 1 /* RENAME_NOREPLACE */)) : NULL;
    if (!target || syscall(SYS_renameat2, from->folder, source, to->folder, target, flags)) return -1;
    return from->is_direct ? 0 : mark_gone(from);
}
