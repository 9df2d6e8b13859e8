/* calls.c: libc's functions that open or look at a path, replaced through LD_PRELOAD by ones that see the overlay.
 *
 * Most call the kernel themselves, because looking up libc's own can allocate. Each is defined under a name of its own
 * and exported under libc's names, which on a 64-bit machine include the ones that end in 64. Functions that only
 * change files need no replacement: see trap.h. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/deferred.h"
#include "trial/export.h"
#include "trial/overlay.h"
#include "trial/trap.h"

/* Another library's constructor may use a file before this one's has run. */
#define FIND(folder, path, follow) (trap_install(), PLACE(folder, path, follow))
#define READING(folder, path, follow) overlay_reading(FIND(folder, path, follow))
#define FOLLOWS(flags) (!((flags) & AT_SYMLINK_NOFOLLOW))
#define HERE AT_FDCWD
#define LINK AT_SYMLINK_NOFOLLOW

static int open_file(int folder, const char *path, int flags, mode_t mode)
{
    trap_install();
    return overlay_open(folder, path, flags, mode, true);
}

static mode_t mode_argument(int flags, va_list more)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
}

REPLACE(int, openat, int folder, const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    mode_t mode = mode_argument(flags, more);
    va_end(more);
    return open_file(folder, path, flags, mode);
}

REPLACE(int, open, const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    mode_t mode = mode_argument(flags, more);
    va_end(more);
    return open_file(AT_FDCWD, path, flags, mode);
}

/* One that is opened for writing is trapped. */
static const char *stream_path(struct place *place, const char *path, const char *how)
{
    if (!path || strpbrk(how, "wa+")) return path;
    if (!place->copy_mode && !place->is_direct && S_ISREG(place->real_mode)) overlay_catch_up(place);
    return overlay_reading(place);
}

REPLACE(FILE *, fopen, const char *path, const char *how)
{
    return NEXT(fopen)(stream_path(FIND(HERE, path, true), path, how), how);
}

REPLACE(FILE *, freopen, const char *path, const char *how, FILE *stream)
{
    return NEXT(freopen)(stream_path(FIND(HERE, path, true), path, how), how, stream);
}

REPLACE(int, shm_open, const char *name, int flags, mode_t mode)
{
    char path[NAME_MAX + 32];
    name += strspn(name, "/");
    if (!name[0] || strchr(name, '/') || strlen(name) > NAME_MAX) return fail_with(EINVAL);
    snprintf(path, sizeof path, "/dev/shm/%s", name);
    return open_file(HERE, path, flags | O_NOFOLLOW | O_CLOEXEC, mode);
}

static char *unmirror(char *path)
{
    const char *name = path ? place_unmirrored(path) : NULL;
    return path ? memmove(path, name, strlen(name) + 1) : NULL;
}

REPLACE(char *, getcwd, char *buffer, size_t size)
{
    return unmirror(NEXT(getcwd)(buffer, size));
}

REPLACE(char *, realpath, const char *path, char *buffer)
{
    char own[PATH_MAX];
    const struct place *place = FIND(HERE, path, true);
    const char *name = place->is_stub ? place->name : unmirror(NEXT(realpath)(overlay_reading(place), own));
    return !name ? NULL : buffer ? memcpy(buffer, name, strlen(name) + 1) : strdup(name);
}

REPLACE(ssize_t, readlinkat, int folder, const char *path, char *out, size_t size)
{
    struct place *place = FIND(folder, path, false);
    char target[PATH_MAX];
    long length = KERNEL(SYS_readlinkat, folder, overlay_reading(place), target, sizeof target - 1);
    if (length < 0) return -1;
    target[length] = '\0';
    size = min_u64(size, strlen(unmirror(target)));
    memcpy(out, target, size);
    return (ssize_t)size;
}

/* The mirror's path, which is kept for good, as the loader keeps the library. */
__attribute__((noinline)) static const char *library_path(const char *path)
{
    if (!path || !strchr(path, '/') || strchr(path, '$')) return path;
    const struct place *place = FIND(HERE, path, true);
    return place->copy_mode || place->is_stub ? strdup(overlay_reading(place)) : path;
}

/* dlopen searches the folders that its caller names, and finds its caller by the return address. So it is jumped to. */
#if __has_attribute(musttail)
#define JUMPS
#define JUMP __attribute__((musttail))
#else
#define JUMPS __attribute__((optimize("O2")))
#define JUMP
#endif

JUMPS static void *replaced_dlopen(const char *path, int flags);
REPLACE(void *, dlopen, const char *path, int flags)
{
    JUMP return NEXT(dlopen)(library_path(path), flags);
}

/* A call whose result is that of one expression. */
#define CALL(type, name, expression, ...)                                                                              \
    REPLACE(type, name, __VA_ARGS__)                                                                                   \
    {                                                                                                                  \
        return (type)(expression);                                                                                     \
    }
typedef const char *str;

/* clang-format off */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
CALL(int, __open_2, open_file(HERE, path, flags, 0), str path, int flags)
CALL(int, __openat_2, open_file(at, path, flags, 0), int at, str path, int flags)
CALL(int, fstatat, deferred_keep_identity(syscall(SYS_newfstatat, at, READING(at, path, FOLLOWS(flags)), out, flags), out), int at, str path, struct stat *out, int flags)
CALL(int, fstat, deferred_keep_identity(KERNEL(SYS_fstat, file, out), out), int file, struct stat *out)
CALL(int, __fxstat, ((void)version, replaced_fstat(file, out)), int version, int file, struct stat *out)
CALL(int, stat, replaced_fstatat(HERE, path, out, 0), str path, struct stat *out)
CALL(int, lstat, replaced_fstatat(HERE, path, out, LINK), str path, struct stat *out)
CALL(int, __fxstatat, ((void)version, replaced_fstatat(at, path, out, flags)), int version, int at, str path, struct stat *out, int flags)
CALL(int, __xstat, ((void)version, replaced_stat(path, out)), int version, str path, struct stat *out)
CALL(int, __lxstat, ((void)version, replaced_lstat(path, out)), int version, str path, struct stat *out)
CALL(int, statx, syscall(SYS_statx, at, READING(at, path, FOLLOWS(flags)), flags, mask, out), int at, str path, int flags, unsigned mask, void *out)
CALL(int, statvfs, NEXT(statvfs)(READING(HERE, path, true), out), str path, struct statvfs *out)
CALL(int, faccessat, NEXT(faccessat)(at, READING(at, path, FOLLOWS(flags)), mode, flags), int at, str path, int mode, int flags)
CALL(int, access, syscall(SYS_faccessat, HERE, READING(HERE, path, true), mode), str path, int mode)
CALL(int, euidaccess, replaced_faccessat(HERE, path, mode, AT_EACCESS), str path, int mode)
CALL(ssize_t, readlink, replaced_readlinkat(HERE, path, out, size), str path, char *out, size_t size)
CALL(int, chdir, syscall(SYS_chdir, READING(HERE, path, true)), str path)
CALL(ssize_t, listxattr, syscall(SYS_listxattr, READING(HERE, path, true), out, size), str path, char *out, size_t size)
CALL(ssize_t, llistxattr, syscall(SYS_llistxattr, READING(HERE, path, false), out, size), str path, char *out, size_t size)
CALL(ssize_t, getxattr, syscall(SYS_getxattr, READING(HERE, path, true), key, out, size), str path, str key, void *out, size_t size)
CALL(ssize_t, lgetxattr, syscall(SYS_lgetxattr, READING(HERE, path, false), key, out, size), str path, str key, void *out, size_t size)
CALL(int, statfs, syscall(SYS_statfs, READING(HERE, path, true), out), str path, void *out)
CALL(int, inotify_add_watch, syscall(SYS_inotify_add_watch, watcher, READING(HERE, path, true), events), int watcher, str path, uint32_t events)
CALL(char *, canonicalize_file_name, replaced_realpath(path, NULL), str path)
CALL(char *, __realpath_chk, ((void)size, replaced_realpath(path, buffer)), str path, char *buffer, size_t size)

ALIAS(open, open64) ALIAS(openat, openat64) ALIAS(__open_2, __open64_2) ALIAS(__openat_2, __openat64_2)
ALIAS(fopen, fopen64) ALIAS(freopen, freopen64) ALIAS(statfs, statfs64) ALIAS(fstat, fstat64) ALIAS(__fxstat, __fxstat64)
ALIAS(fstatat, fstatat64) ALIAS(stat, stat64) ALIAS(lstat, lstat64) ALIAS(statvfs, statvfs64) ALIAS(euidaccess, eaccess)
ALIAS(__fxstatat, __fxstatat64) ALIAS(__xstat, __xstat64) ALIAS(__lxstat, __lxstat64)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
    /* clang-format on */
