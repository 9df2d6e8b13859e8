#include "trial/copy.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/mappings.h"

#define CLONE_FILE _IOW(0x94, 9, int) /* FICLONE, which old headers lack */

/* Several ranks may copy one file at once, so each works under a name of its own, on the copy's file system. */
static long open_draft(const struct place *place, char *draft, mode_t mode)
{
    const struct trial *trial = trial_get();
    bool is_shared = place_lies_in(place->name, trial->settings.shared);
    snprintf(draft, TRIAL_PATH, "%s/draft%ld", is_shared ? trial->settings.shared_mirror : trial->folder,
             KERNEL(SYS_gettid, 0));
    return KERNEL(SYS_openat, AT_FDCWD, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
}

bool copy_is_cheap(const struct place *place, int source)
{
    struct stat status;
    if (KERNEL(SYS_fstat, source, &status) || status.st_size <= COPY_CHEAP_BYTES) return true;
    struct rlimit largest;
    if (!getrlimit(RLIMIT_FSIZE, &largest) && (rlim_t)status.st_size > largest.rlim_cur) return false;
    /* Some file systems count no blocks at all, and then know of no holes either. */
    if (status.st_blocks * 512 <= COPY_CHEAP_BYTES && lseek(source, 0, SEEK_HOLE) <= COPY_CHEAP_BYTES) return true;
    char draft[TRIAL_PATH];
    long trial_copy = open_draft(place, draft, 0600);
    bool is_cloned = !KERNEL(SYS_ioctl, trial_copy, CLONE_FILE, source);
    KERNEL(SYS_close, trial_copy);
    KERNEL(SYS_unlinkat, AT_FDCWD, draft, 0);
    lseek(source, 0, SEEK_SET);
    return is_cloned;
}

static int copy_contents(int from, int to, off_t size)
{
    if (!KERNEL(SYS_ioctl, to, CLONE_FILE, from)) return 0;
    for (off_t at = 0; at < size;) {
        off_t data = lseek(from, at, SEEK_DATA), hole = data < 0 ? size : lseek(from, data, SEEK_HOLE);
        if (data < 0 && errno == ENXIO) break;
        if (hole < 0 || lseek(to, at = data < 0 ? at : data, SEEK_SET) < 0) return -1;
        while (at < hole) {
            long sent = TEMP_FAILURE_RETRY(KERNEL(SYS_sendfile, to, from, &at, hole - at));
            if (sent <= 0) return (int)sent;
        }
    }
    return (int)KERNEL(SYS_ftruncate, to, size);
}

static int fill(const struct place *place, int to, const struct stat *status)
{
    int from = (int)KERNEL(SYS_openat, place->folder, place->real, O_RDONLY | O_CLOEXEC);
    if (from < 0) return -1;
    int result = copy_contents(from, to, status->st_size);
    if (!result) result = mappings_replay(place->name, to);
    if (result)
        trial_stop("it changes %s, of which no copy can be made in %s: %s", place->name, trial_get()->folder,
                   strerror(errno));
    KERNEL(SYS_close, from);
    return (int)KERNEL(SYS_utimensat, to, NULL, ((struct timespec[]){status->st_atim, status->st_mtim}));
}

static int copy_file(const struct place *place, bool keep_contents)
{
    char draft[TRIAL_PATH];
    struct stat status;
    if (KERNEL(SYS_newfstatat, place->folder, place->real, &status)) return -1;
    int to = (int)open_draft(place, draft, 0600);
    if (to < 0) return -1;
    int result = keep_contents ? fill(place, to, &status) : 0;
    KERNEL(SYS_fchmod, to, status.st_mode & 0777);
    KERNEL(SYS_close, to);
    /* A link leaves alone the copy that another process has made meanwhile. */
    if (!result && place->is_stub)
        result = (int)KERNEL(SYS_renameat, AT_FDCWD, draft, AT_FDCWD, place->copy);
    else if (!result && KERNEL(SYS_linkat, AT_FDCWD, draft, AT_FDCWD, place->copy) && errno != EEXIST)
        result = -1;
    int saved_errno = errno;
    KERNEL(SYS_unlinkat, AT_FDCWD, draft, 0);
    errno = saved_errno;
    return result;
}

static int copy_link(const struct place *place)
{
    char target[PATH_MAX];
    long size = KERNEL(SYS_readlinkat, place->folder, place->real, target, sizeof target - 1);
    if (size < 0) return -1;
    target[size] = '\0';
    return (int)KERNEL(SYS_symlinkat, target, AT_FDCWD, place->copy);
}

int copy_up(const struct place *place, bool keep_contents)
{
    if (S_ISLNK(place->real_mode)) return copy_link(place);
    return S_ISREG(place->real_mode) ? copy_file(place, keep_contents) : fail_with(EPERM);
}
