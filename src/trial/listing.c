/* listing.c: a folder's entries as the overlay shows them: the real ones in their own order, less those that were
 * removed, and then those that only the mirror has. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trial/export.h"
#include "trial/overlay.h"

enum { MAX_OPEN = 256 };

/* A real folder that is being read, and that has a copy. */
static struct listing {
    DIR *_Atomic real;
    DIR *copy;
} listings[MAX_OPEN];

static struct listing *listing_of(const DIR *real)
{
    for (struct listing *listing = listings; listing < listings + MAX_OPEN; listing++)
        if (listing->real == real) return listing;
    return NULL;
}

REPLACE(DIR *, fdopendir, int descriptor)
{
    struct place place;
    overlay_find(descriptor, ".", true, &place);
    DIR *real = NEXT(fdopendir)(descriptor);
    bool is_the_copy = place.real == place.name;
    if (!real || !place.copy_mode || is_the_copy) return real;
    for (struct listing *listing = listings; listing < listings + MAX_OPEN; listing++) {
        if (!atomic_compare_exchange_strong(&listing->real, &(DIR *){NULL}, real)) continue;
        listing->copy = NEXT(fdopendir)((int)syscall(SYS_openat, AT_FDCWD, place.copy, O_RDONLY | O_CLOEXEC));
        break;
    }
    return real;
}

REPLACE(DIR *, opendir, const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : replaced_fdopendir(descriptor);
    if (descriptor >= 0 && !folder) close(descriptor);
    return folder;
}

static bool is_hidden(DIR *real, struct dirent *entry)
{
    struct place place;
    overlay_find(dirfd(real), entry->d_name, false, &place);
    if (place.copy_mode && !S_ISDIR(place.copy_mode)) entry->d_type = IFTODT(place.copy_mode);
    return place.is_gone;
}

REPLACE(struct dirent *, readdir, DIR *real)
{
    struct listing *listing = listing_of(real);
    struct dirent *entry;
    struct stat status;
    int saved_errno = errno;
    while ((entry = NEXT(readdir)(real)))
        if (!listing || !is_hidden(real, entry)) return entry;
    if (!listing || !listing->copy) return NULL;
    do entry = NEXT(readdir)(listing->copy);
    while (entry && !overlay_stat(dirfd(real), entry->d_name, &status, AT_SYMLINK_NOFOLLOW));
    errno = saved_errno;
    return entry;
}
ALIAS(readdir, readdir64)

REPLACE(int, closedir, DIR *real)
{
    struct listing *listing = real ? listing_of(real) : NULL;
    if (listing && listing->copy) NEXT(closedir)(listing->copy);
    if (listing) listing->copy = NULL, listing->real = NULL;
    return NEXT(closedir)(real);
}
