/* deferred_calls.c: libc's functions that write or map a file, replaced by ones that copy a deferred file when due. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/deferred.h"
#include "trial/export.h"
#include "trial/mappings.h"
#include "trial/overlay.h"

/* Whether the file was written through a mapping, or by another process. */
static bool is_outdated(int file)
{
    char name[PATH_MAX];
    return PLACE(AT_FDCWD, place_name_of(file, name), false)->copy_mode || mappings_were_written(name);
}

/* Makes a deferred descriptor one that can write. False if it is of another kind. */
static bool settle(int file)
{
    if (!file_is_deferred(file) || !trial_get()) return false;
    char name[PATH_MAX];
    struct place *place = PLACE(AT_FDCWD, place_name_of(file, name), false);
    if (!deferred_was_opened(place)) return false;
    if (place->is_gone || !overlay_changing(place, true))
        trial_stop("it writes to %s after removing or renaming it, which caulk cannot follow in a file so large", name);
    deferred_follow(place);
    return !file_is_deferred(file);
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
    if (at || size < 24 || size > sizeof header || !file_is_deferred(file) ||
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
    if (file_is_deferred(file) && !KERNEL(SYS_fstat, file, &status) && status.st_size == size) return 0;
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
    if (command == F_SETFL && file_is_deferred(file)) argument |= DEFERRED_MARK;
    /* A database locks before it reads, and by then another process may have made the copy. */
    if (is_locking(command) && file_is_deferred(file) &&
        (((struct flock *)argument)->l_type == F_WRLCK || is_outdated(file)))
        settle(file);
    if (command != F_GETFL) return NEXT(fcntl)(file, command, argument);
    int flags = (int)KERNEL(SYS_fcntl, file, F_GETFL);
    return flags_are_deferred(flags) ? (flags & ~DEFERRED_MARK) | O_RDWR : flags;
}
ALIAS(fcntl, fcntl64)

REPLACE(void *, mmap, void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    if (flags & MAP_SHARED && !(flags & MAP_ANONYMOUS) && file_is_deferred(file)) {
        char name[PATH_MAX];
        struct place *place = PLACE(AT_FDCWD, place_name_of(file, name), false);
        if (!overlay_catch_up(place) && !place->copy_mode && !(flags & MAP_FIXED)) {
            void *private = mappings_add(name, size, protection, file, offset);
            if (private != MAP_FAILED) return private;
        }
        settle(file);
    }
    return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}
ALIAS(mmap, mmap64)

/* `needs_copy` asks for a real shared mapping in its place, which ends this one. */
static void flush(struct mapping *mapping, bool needs_copy)
{
    struct place *place = PLACE(AT_FDCWD, mapping->name, false);
    if (!place->is_gone && (place->copy_mode || needs_copy || !mappings_log(mapping)) && overlay_changing(place, true))
        mappings_share(place->name, place->copy);
}

static void flush_range(void *address, size_t size)
{
    for (struct mapping *mapping = NULL; (mapping = mappings_next(mapping, address, size));) flush(mapping, false);
}

/* What stays of a mapping that is cut or moved can no longer be followed. */
static void give_up_range(void *address, size_t size, bool moves)
{
    for (struct mapping *mapping = NULL; (mapping = mappings_next(mapping, address, size));) {
        char *start = mapping->start;
        flush(mapping, moves || address != start || size < mapping->size);
        if (mapping->start == start) mappings_forget(mapping);
    }
}

REPLACE(int, msync, void *address, size_t size, int flags)
{
    flush_range(address, size);
    return (int)KERNEL(SYS_msync, address, size, flags);
}

REPLACE(int, munmap, void *address, size_t size)
{
    give_up_range(address, size, false);
    return (int)KERNEL(SYS_munmap, address, size);
}

REPLACE(void *, mremap, void *address, size_t size, size_t new_size, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(more, void *) : NULL;
    va_end(more);
    give_up_range(address, size, true);
    return (void *)KERNEL(SYS_mremap, address, size, new_size, flags, wanted);
}

__attribute__((destructor)) static void flush_all(void)
{
    flush_range(NULL, SIZE_MAX);
}
