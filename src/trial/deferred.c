#include "trial/deferred.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/copy.h"
#include "trial/mappings.h"

enum { MAX_IDENTITIES = 64 };

bool file_is_deferred(int file)
{
    int saved_errno = errno;
    bool is = flags_are_deferred(KERNEL(SYS_fcntl, file, F_GETFL));
    errno = saved_errno;
    return is;
}

int deferred_open(const struct place *place, int flags)
{
    if (place->is_stub || flags & (O_TRUNC | O_APPEND) || !mappings_are_possible()) return -1;
    int file = (int)KERNEL(SYS_openat, place->folder, place->real, O_RDONLY | DEFERRED_MARK | (flags & O_CLOEXEC));
    if (file < 0 || (!copy_is_cheap(place, file) && !trial_mark("pending", hash_string(place->name)))) return file;
    KERNEL(SYS_close, file);
    return -1;
}

bool deferred_was_opened(const struct place *place)
{
    return !place->is_stub && trial_is_marked("pending", hash_string(place->name));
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
            if (file_is_deferred(file) && str_is(place_name_of(file, name), place->name))
                move_descriptor(file, place->copy);
        }
    KERNEL(SYS_close, files);
}
