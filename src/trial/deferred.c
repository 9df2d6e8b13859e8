#include "trial/deferred.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/copy.h"
#include "trial/export.h"
#include "trial/mappings.h"
#include "trial/overlay.h"

enum { MARK = O_SYNC | O_APPEND, MAX_IDENTITIES = 64 };

static bool is_marked(long flags)
{
    return flags >= 0 && (flags & (MARK | O_ACCMODE)) == (MARK | O_RDONLY);
}

static bool is_deferred(int file)
{
    int saved_errno = errno;
    bool is = is_marked(KERNEL(SYS_fcntl, file, F_GETFL));
    errno = saved_errno;
    return is;
}

int deferred_open(const struct place *place, int flags)
{
    if (place->is_stub || flags & (O_TRUNC | O_APPEND) || !mappings_are_possible()) return -1;
    int file = (int)KERNEL(SYS_openat, place->folder, place->real, O_RDONLY | MARK | (flags & O_CLOEXEC));
    if (file < 0 || (!copy_is_cheap(place, file) && !trial_mark("pending", hash_string(place->name)))) return file;
    KERNEL(SYS_close, file);
    return -1;
}

bool deferred_was_opened(const struct place *place)
{
    return !place->is_stub && trial_is_marked("pending", hash_string(place->name));
}

int deferred_catch_up(struct place *place)
{
    if (place->is_stub || place->real_size <= COPY_CHEAP_BYTES || !mappings_were_written(place->name)) return 0;
    return overlay_changing(place, true) ? 0 : -1;
}

/* The files whose descriptors this process has moved. */
static struct identity {
    dev_t device, real_device;
    ino_t number, real_number;
} identities[MAX_IDENTITIES];
static _Atomic size_t identity_count;

int deferred_keep_identity(long result, struct stat *status)
{
    for (size_t i = 0; !result && i < min_u64(identity_count, MAX_IDENTITIES); i++)
        if (identities[i].number == status->st_ino && identities[i].device == status->st_dev)
            status->st_ino = identities[i].real_number, status->st_dev = identities[i].real_device;
    return (int)result;
}

static void move_descriptor(int file, const char *copy)
{
    int moved = (int)KERNEL(SYS_openat, AT_FDCWD, copy, O_RDWR | O_CLOEXEC);
    struct stat real, own;
    if (moved < 0 || KERNEL(SYS_fstat, file, &real) || KERNEL(SYS_fstat, moved, &own)) return;
    identities[identity_count++ % MAX_IDENTITIES] = (struct identity){own.st_dev, real.st_dev, own.st_ino, real.st_ino};
    lseek(moved, lseek(file, 0, SEEK_CUR), SEEK_SET);
    KERNEL(SYS_dup3, moved, file, KERNEL(SYS_fcntl, file, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    KERNEL(SYS_close, moved);
}

void deferred_follow(const struct place *place)
{
    if (!deferred_was_opened(place)) return;
    mappings_share(place->name, place->copy);
    _Alignas(struct dirent64) char entries[1024];
    char name[PATH_MAX];
    long files = KERNEL(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_CLOEXEC);
    for (long size; (size = KERNEL(SYS_getdents64, files, entries, sizeof entries)) > 0;)
        for (const char *at = entries; at < entries + size; at += ((const struct dirent64 *)at)->d_reclen) {
            int file = (int)strtol(((const struct dirent64 *)at)->d_name, NULL, 10);
            if (is_deferred(file) && str_is(place_name_of(file, name), place->name)) move_descriptor(file, place->copy);
        }
    KERNEL(SYS_close, files);
}

/* Whether the file was written through a mapping, or by another process. */
static bool is_outdated(int file)
{
    char name[PATH_MAX];
    return PLACE(AT_FDCWD, place_name_of(file, name), false)->copy_mode || mappings_were_written(name);
}

/* Makes a deferred descriptor one that can write. False if it is of another kind. */
static bool settle(int file)
{
    if (!is_deferred(file) || !trial_get()) return false;
    char name[PATH_MAX];
    struct place *place = PLACE(AT_FDCWD, place_name_of(file, name), false);
    if (!deferred_was_opened(place)) return false;
    if (place->is_gone || !overlay_changing(place, true))
        trial_stop("it writes to %s after removing or renaming it, which caulk cannot follow in a file so large", name);
    deferred_follow(place);
    return !is_deferred(file);
}

/* A shell hands files on as the standard streams, which stdio writes without passing through here. */
__attribute__((constructor)) static void settle_streams(void)
{
    settle(STDOUT_FILENO);
    settle(STDERR_FILENO);
}

/* HDF5 flags a file in its header while it is open for update, only to warn other programs off. The flag is byte 20 of
 * the first two versions, and byte 11 of later ones, which end in a checksum. */
static bool only_flags_hdf5(int file, const char *bytes, size_t size, off_t at)
{
    char header[128];
    if (at || size < 24 || size > sizeof header || !is_deferred(file) ||
        KERNEL(SYS_pread64, file, header, size, 0) != (long)size || memcmp(header, "\x89HDF", 4) != 0)
        return false;
    size_t flag = header[8] < 2 ? 20 : 11;
    header[flag] = bytes[flag];
    return !memcmp(header, bytes, header[8] < 2 ? size : size - 4) && !is_outdated(file);
}

REPLACE(ssize_t, pwrite, int file, const void *bytes, size_t size, off_t at)
{
    ssize_t result = NEXT(pwrite)(file, bytes, size, at);
    if (result >= 0 || errno != EBADF) return result;
    if (only_flags_hdf5(file, bytes, size, at)) return (ssize_t)size;
    return settle(file) ? NEXT(pwrite)(file, bytes, size, at) : fail_with(EBADF);
}

#define WRITING(type, name, file, arguments, ...)                                                                      \
    REPLACE(type, name, __VA_ARGS__)                                                                                   \
    {                                                                                                                  \
        type result = NEXT(name) arguments;                                                                            \
        return result == -1 && (errno == EBADF || errno == EINVAL) && settle(file) ? NEXT(name) arguments : result;    \
    }

/* clang-format off */
WRITING(ssize_t, write, file, (file, bytes, size), int file, const void *bytes, size_t size)
WRITING(ssize_t, writev, file, (file, parts, count), int file, const struct iovec *parts, int count)
WRITING(ssize_t, pwritev, file, (file, parts, count, at), int file, const struct iovec *parts, int count, off_t at)
WRITING(ssize_t, pwritev2, file, (file, parts, count, at, flags), int file, const struct iovec *parts, int count, off_t at, int flags)
WRITING(ssize_t, sendfile, file, (file, from, at, size), int file, int from, off_t *at, size_t size)
WRITING(ssize_t, copy_file_range, file, (from, from_at, file, at, size, flags), int from, off_t *from_at, int file, off_t *at, size_t size, unsigned flags)
WRITING(int, fallocate, file, (file, mode, at, size), int file, int mode, off_t at, off_t size)
ALIAS(pwrite, pwrite64) ALIAS(pwritev, pwritev64) ALIAS(pwritev2, pwritev64v2) ALIAS(sendfile, sendfile64)
ALIAS(fallocate, fallocate64)

/* write is called in signal handlers and after vfork, where a symbol cannot be looked up. */
__attribute__((constructor)) static void find_write(void)
/* clang-format on */
{
    int saved_errno = errno;
    replaced_write(-1, NULL, 0);
    errno = saved_errno;
}

/* HDF5 and LMDB set the size that the file has already. */
REPLACE(int, ftruncate, int file, off_t size)
{
    struct stat status;
    if (is_deferred(file) && !KERNEL(SYS_fstat, file, &status) && status.st_size == size) return 0;
    settle(file);
    return (int)KERNEL(SYS_ftruncate, file, size);
}
ALIAS(ftruncate, ftruncate64)

REPLACE(int, posix_fallocate, int file, off_t at, off_t size)
{
    settle(file);
    return NEXT(posix_fallocate)(file, at, size);
}
ALIAS(posix_fallocate, posix_fallocate64)

REPLACE(FILE *, fdopen, int file, const char *how)
{
    if (strpbrk(how, "wa+")) settle(file);
    return NEXT(fdopen)(file, how);
}

static bool is_locking(int command)
{
    return command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK || command == F_OFD_SETLKW;
}

REPLACE(int, fcntl, int file, int command, ...)
{
    va_list more;
    va_start(more, command);
    long argument = va_arg(more, long);
    va_end(more);
    if (command == F_SETFL && argument & O_APPEND) settle(file);
    if (command == F_SETFL && is_deferred(file)) argument |= MARK;
    /* A database locks before it reads, and by then another process may have made the copy. */
    if (is_locking(command) && is_deferred(file) &&
        (((struct flock *)argument)->l_type == F_WRLCK || is_outdated(file)))
        settle(file);
    if (command != F_GETFL) return NEXT(fcntl)(file, command, argument);
    int flags = (int)KERNEL(SYS_fcntl, file, F_GETFL);
    return is_marked(flags) ? (flags & ~MARK) | O_RDWR : flags;
}
ALIAS(fcntl, fcntl64)

REPLACE(void *, mmap, void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    if (flags & MAP_SHARED && !(flags & MAP_ANONYMOUS) && is_deferred(file)) {
        char name[PATH_MAX];
        struct place *place = PLACE(AT_FDCWD, place_name_of(file, name), false);
        if (!deferred_catch_up(place) && !place->copy_mode && !(flags & MAP_FIXED)) {
            void *private = mappings_add(name, size, protection, file, offset);
            if (private != MAP_FAILED) return private;
        }
        settle(file);
    }
    return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}
ALIAS(mmap, mmap64)
