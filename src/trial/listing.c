/* listing.c: a folder's entries as the overlay shows them: the real ones in their own order, less those that were
 * removed, and then those that only the mirror has. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/export.h"
#include "trial/place.h"

enum { MAX_OPEN = 256 };

/* A folder that is being read, and that the trial sees otherwise. `copy` is NULL unless there are two to merge. */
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

/* caulk's own folders are not listed, so that a program which clears or archives their parent leaves them alone. */
static bool is_unlisted(const char *name, bool as_parent)
{
    const struct isolation_settings *settings = &trial_get()->settings;
    for (size_t i = 0; i <= ISOLATION_MAX_DIRECT; i++) {
        const char *own = i < ISOLATION_MAX_DIRECT ? settings->direct[i] : settings->shared_mirror;
        if (as_parent ? place_lies_in(own, name) && strrchr(own, '/') == own + strlen(name) : str_is(own, name))
            return true;
    }
    return false;
}

REPLACE(DIR *, fdopendir, int descriptor)
{
    const struct place *place = PLACE(descriptor, ".", true);
    DIR *real = NEXT(fdopendir)(descriptor);
    if (!real || place->is_direct || (!place->copy_mode && !is_unlisted(place->name, true))) return real;
    bool is_the_copy = place->real == place->name;
    for (struct listing *listing = listings; listing < listings + MAX_OPEN; listing++) {
        if (!atomic_compare_exchange_strong(&listing->real, &(DIR *){NULL}, real)) continue;
        if (place->copy_mode && !is_the_copy)
            listing->copy = NEXT(fdopendir)((int)syscall(SYS_openat, AT_FDCWD, place->copy, O_RDONLY | O_CLOEXEC));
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

/* Gives the entry the type that the trial sees, which for a stub is not the mirror's. */
static bool is_shown(DIR *real, struct dirent *entry)
{
    const struct place *place = PLACE(dirfd(real), entry->d_name, false);
    if (place_mode(place)) entry->d_type = IFTODT(place_mode(place));
    return (place_mode(place) || !place->is_gone) && !is_unlisted(place->name, false);
}

REPLACE(struct dirent *, readdir, DIR *real)
{
    struct listing *listing = listing_of(real);
    struct dirent *entry;
    int saved_errno = errno;
    while ((entry = NEXT(readdir)(real)))
        if (!listing || is_shown(real, entry)) return entry;
    if (!listing || !listing->copy) return NULL;
    do entry = NEXT(readdir)(listing->copy);
    while (entry && (trial_mode_of(dirfd(real), entry->d_name, AT_SYMLINK_NOFOLLOW) || !is_shown(real, entry)));
    errno = saved_errno;
    return entry;
}
ALIAS(readdir, readdir64)

REPLACE(void, rewinddir, DIR *real)
{
    struct listing *listing = listing_of(real);
    if (listing && listing->copy) NEXT(rewinddir)(listing->copy);
    NEXT(rewinddir)(real);
}

REPLACE(int, closedir, DIR *real)
{
    struct listing *listing = real ? listing_of(real) : NULL;
    if (listing && listing->copy) NEXT(closedir)(listing->copy);
    if (listing) listing->copy = NULL, listing->real = NULL;
    return NEXT(closedir)(real);
}
