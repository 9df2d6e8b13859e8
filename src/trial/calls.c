/* calls.c: libc's functions that take a path, replaced through LD_PRELOAD by ones that go through the overlay.
 *
 * They call the kernel themselves, because looking up libc's own can allocate. Each is defined under a name of its own
 * and exported under libc's names, which on a 64-bit machine include the ones that end in 64. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <utime.h>

#include "base/util.h"
#include "trial/export.h"
#include "trial/overlay.h"

/* Each is an expression for a path, or for NULL with errno set. The place lives until the end of the block. */
#define FOUND(folder, path, follow) found(folder, path, follow, &(struct place){.is_direct = true})
#define READING(folder, path, follow) overlay_reading(FOUND(folder, path, follow))
#define CHANGING(folder, path, follow) overlay_changing(FOUND(folder, path, follow), true)
#define MAKING(folder, path) overlay_making(FOUND(folder, path, false), false)
#define FOLLOWS(flags) (!((flags) & AT_SYMLINK_NOFOLLOW))

static struct place *found(int folder, const char *path, bool follow, struct place *place)
{
    overlay_find(folder, path, follow, place);
    return place;
}

static const char *opening(struct place *place, int flags)
{
    if ((flags & O_ACCMODE) == O_RDONLY && !(flags & (O_CREAT | O_TRUNC))) return overlay_reading(place);
    if (flags & O_CREAT && (flags & O_EXCL || !overlay_mode(place))) return overlay_making(place, !(flags & O_EXCL));
    return overlay_changing(place, !(flags & O_TRUNC));
}

static int open_file(int folder, const char *path, int flags, mode_t mode)
{
    path = opening(FOUND(folder, path, !(flags & (O_NOFOLLOW | O_EXCL))), flags);
    return path ? (int)syscall(SYS_openat, folder, path, flags, mode) : -1;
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

static int stream_flags(const char *how)
{
    int flags = how[0] == 'w' ? O_CREAT | O_TRUNC : how[0] == 'a' ? O_CREAT : 0;
    return flags | (flags || strchr(how, '+') ? O_RDWR : O_RDONLY) | (strchr(how, 'x') ? O_EXCL : 0);
}

REPLACE(FILE *, fopen, const char *path, const char *how)
{
    path = opening(FOUND(AT_FDCWD, path, true), stream_flags(how));
    return path ? NEXT(fopen)(path, how) : NULL;
}

REPLACE(FILE *, freopen, const char *path, const char *how, FILE *stream)
{
    const char *mapped = opening(FOUND(AT_FDCWD, path, true), stream_flags(how));
    return mapped || !path ? NEXT(freopen)(mapped, how, stream) : NULL;
}

/* The six Xs before the suffix get a name that is new to both the mirror and the real folder. */
static int make_temporary(char *pattern, int suffix, int flags)
{
    size_t length = strlen(pattern);
    if (suffix < 0 || length < (size_t)suffix + 6 || !str_starts(pattern + length - suffix - 6, "XXXXXX"))
        return errno = EINVAL, -1;
    for (int made = -1;;) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t bits = hash_mix((uint64_t)getpid(), (uint64_t)now.tv_nsec);
        for (size_t i = 0; i < 6; i++, bits /= 26) pattern[length - (size_t)suffix - 6 + i] = (char)('a' + bits % 26);
        made = flags & O_DIRECTORY ? mkdir(pattern, 0700)
                                   : open_file(AT_FDCWD, pattern, flags | O_RDWR | O_CREAT | O_EXCL, 0600);
        if (made >= 0 || errno != EEXIST) return made;
    }
}

REPLACE(char *, getcwd, char *buffer, size_t size)
{
    char *path = NEXT(getcwd)(buffer, size);
    const char *name = path ? overlay_unmirrored(path) : NULL;
    return path ? memmove(path, name, strlen(name) + 1) : NULL;
}

REPLACE(char *, realpath, const char *path, char *buffer)
{
    path = READING(AT_FDCWD, path, true);
    /* dlsym may give the old realpath, which takes no NULL. */
    char *resolved = buffer ? NEXT(realpath)(path, buffer) : canonicalize_file_name(path);
    const char *name = resolved ? overlay_unmirrored(resolved) : NULL;
    return resolved ? memmove(resolved, name, strlen(name) + 1) : NULL;
}

REPLACE(int, remove, const char *path)
{
    return !unlink(path) ? 0 : errno == EISDIR ? rmdir(path) : -1;
}

REPLACE(int, utimes, const char *path, const struct timeval *at)
{
    struct timespec times[2];
    for (int i = 0; at && i < 2; i++) times[i] = (struct timespec){at[i].tv_sec, at[i].tv_usec * 1000};
    return utimensat(AT_FDCWD, path, at ? times : NULL, 0);
}

/* A call whose result is that of one expression. With ON, it fails where its path cannot be had. */
#define CALL(type, name, expression, ...)                                                                              \
    REPLACE(type, name, __VA_ARGS__)                                                                                   \
    {                                                                                                                  \
        return (type)(expression);                                                                                     \
    }
#define ON(mapped, call) ((path = (mapped)) ? (call) : -1)
#define HERE AT_FDCWD
#define LINK AT_SYMLINK_NOFOLLOW
typedef const char *str;

/* clang-format off */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
CALL(int, __open_2, open_file(HERE, path, flags, 0), str path, int flags)
CALL(int, __openat_2, open_file(at, path, flags, 0), int at, str path, int flags)
CALL(int, creat, open_file(HERE, path, O_WRONLY | O_CREAT | O_TRUNC, mode), str path, mode_t mode)
CALL(int, mkostemps, make_temporary(pattern, suffix, flags), char *pattern, int suffix, int flags)
CALL(int, mkostemp, make_temporary(pattern, 0, flags), char *pattern, int flags)
CALL(int, mkstemps, make_temporary(pattern, suffix, 0), char *pattern, int suffix)
CALL(int, mkstemp, make_temporary(pattern, 0, 0), char *pattern)
CALL(char *, mkdtemp, make_temporary(pattern, 0, O_DIRECTORY) ? NULL : pattern, char *pattern)

CALL(int, fstatat, overlay_stat(at, READING(at, path, FOLLOWS(flags)), out, flags), int at, str path, struct stat *out, int flags)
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
CALL(ssize_t, readlinkat, syscall(SYS_readlinkat, at, READING(at, path, false), out, size), int at, str path, char *out, size_t size)
CALL(ssize_t, readlink, replaced_readlinkat(HERE, path, out, size), str path, char *out, size_t size)
CALL(int, chdir, syscall(SYS_chdir, READING(HERE, path, true)), str path)
CALL(ssize_t, listxattr, syscall(SYS_listxattr, READING(HERE, path, true), out, size), str path, char *out, size_t size)
CALL(ssize_t, llistxattr, syscall(SYS_llistxattr, READING(HERE, path, false), out, size), str path, char *out, size_t size)
CALL(ssize_t, getxattr, syscall(SYS_getxattr, READING(HERE, path, true), key, out, size), str path, str key, void *out, size_t size)
CALL(ssize_t, lgetxattr, syscall(SYS_lgetxattr, READING(HERE, path, false), key, out, size), str path, str key, void *out, size_t size)

CALL(int, mkdirat, ON(MAKING(at, path), syscall(SYS_mkdirat, at, path, mode)), int at, str path, mode_t mode)
CALL(int, mkdir, replaced_mkdirat(HERE, path, mode), str path, mode_t mode)
CALL(int, mkfifo, ON(MAKING(HERE, path), syscall(SYS_mknodat, HERE, path, S_IFIFO | mode, 0)), str path, mode_t mode)
CALL(int, symlinkat, ON(MAKING(at, path), syscall(SYS_symlinkat, target, at, path)), str target, int at, str path)
CALL(int, symlink, replaced_symlinkat(target, HERE, path), str target, str path)
CALL(int, linkat, (old = CHANGING(old_at, old, flags & AT_SYMLINK_FOLLOW)) ? ON(MAKING(at, path), syscall(SYS_linkat, old_at, old, at, path, flags)) : -1, int old_at, str old, int at, str path, int flags)
CALL(int, link, replaced_linkat(HERE, old, HERE, path, 0), str old, str path)
CALL(int, unlinkat, overlay_remove(FOUND(at, path, false), flags & AT_REMOVEDIR), int at, str path, int flags)
CALL(int, unlink, replaced_unlinkat(HERE, path, 0), str path)
CALL(int, rmdir, replaced_unlinkat(HERE, path, AT_REMOVEDIR), str path)
CALL(int, renameat2, overlay_rename(FOUND(old_at, old, false), FOUND(at, path, false), flags), int old_at, str old, int at, str path, unsigned flags)
CALL(int, renameat, replaced_renameat2(old_at, old, at, path, 0), int old_at, str old, int at, str path)
CALL(int, rename, replaced_renameat2(HERE, old, HERE, path, 0), str old, str path)

CALL(int, truncate, ON(CHANGING(HERE, path, true), syscall(SYS_truncate, path, size)), str path, off_t size)
CALL(int, fchmodat, ON(CHANGING(at, path, FOLLOWS(flags)), NEXT(fchmodat)(at, path, mode, flags)), int at, str path, mode_t mode, int flags)
CALL(int, chmod, ON(CHANGING(HERE, path, true), syscall(SYS_fchmodat, HERE, path, mode)), str path, mode_t mode)
CALL(int, fchownat, ON(CHANGING(at, path, FOLLOWS(flags)), syscall(SYS_fchownat, at, path, user, group, flags)), int at, str path, uid_t user, gid_t group, int flags)
CALL(int, chown, replaced_fchownat(HERE, path, user, group, 0), str path, uid_t user, gid_t group)
CALL(int, lchown, replaced_fchownat(HERE, path, user, group, LINK), str path, uid_t user, gid_t group)
CALL(int, utimensat, ON(CHANGING(at, path, FOLLOWS(flags)), syscall(SYS_utimensat, at, path, times, flags)), int at, str path, const struct timespec *times, int flags)
CALL(int, utime, ON(CHANGING(HERE, path, true), NEXT(utime)(path, times)), str path, const struct utimbuf *times)
CALL(int, setxattr, ON(CHANGING(HERE, path, true), syscall(SYS_setxattr, path, key, value, size, flags)), str path, str key, const void *value, size_t size, int flags)
CALL(int, lsetxattr, ON(CHANGING(HERE, path, false), syscall(SYS_lsetxattr, path, key, value, size, flags)), str path, str key, const void *value, size_t size, int flags)
CALL(int, removexattr, ON(CHANGING(HERE, path, true), syscall(SYS_removexattr, path, key)), str path, str key)
CALL(int, lremovexattr, ON(CHANGING(HERE, path, false), syscall(SYS_lremovexattr, path, key)), str path, str key)
CALL(int, lchmod, replaced_fchmodat(HERE, path, mode, LINK), str path, mode_t mode)

ALIAS(open, open64) ALIAS(openat, openat64) ALIAS(__open_2, __open64_2) ALIAS(__openat_2, __openat64_2)
ALIAS(fopen, fopen64) ALIAS(freopen, freopen64) ALIAS(creat, creat64) ALIAS(truncate, truncate64)
ALIAS(mkostemps, mkostemps64) ALIAS(mkostemp, mkostemp64) ALIAS(mkstemps, mkstemps64) ALIAS(mkstemp, mkstemp64)
ALIAS(fstatat, fstatat64) ALIAS(stat, stat64) ALIAS(lstat, lstat64) ALIAS(statvfs, statvfs64) ALIAS(euidaccess, eaccess)
ALIAS(__fxstatat, __fxstatat64) ALIAS(__xstat, __xstat64) ALIAS(__lxstat, __lxstat64)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
    /* clang-format on */
