#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <limits.h>
#include <string.h>

#include "base/err.h"
#include "base/text.h"
#include "base/units.h"

int file_scan(const char *path, size_t limit, struct text *out, file_consumer *consume, void *context, struct err *err)
{
    int fd = TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0) return err_errno(err, "cannot open %s", path);
    struct stat status;
    size_t total = 0, known = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    int result = 0;
    for (ssize_t got = 1; got && !result;) {
        char buffer[16384];
        got = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof buffer));
        if (got < 0) {
            result = err_errno(err, "cannot read %s", path);
            break;
        }
        total += (size_t)got;
        text_add(out, buffer, (size_t)got);
        if (consume) result = consume(out, context, err);
        if (result) break;
        if (total > limit || known > limit)
            result = err_set(err, -EFBIG, "%s is larger than the limit of %s", path, units_bytes((double)limit).s);
        else if (out->failed)
            result = err_set(err, -ENOMEM, "out of memory while reading %s", path);
    }
    close(fd);
    return result;
}

int file_read(const char *path, size_t limit, struct text *out, struct err *err)
{
    return file_scan(path, limit, out, NULL, NULL, err);
}

bool file_peek(const char *path, char *buffer, size_t size)
{
    int fd = TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0) return false;
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer, size - 1));
    close(fd);
    buffer[got > 0 ? got : 0] = '\0';
    return got > 0;
}

int file_write_at(const char *path, int flags, int mode, size_t offset, const void *bytes, size_t size, struct err *err)
{
    int fd = TEMP_FAILURE_RETRY(open(path, O_WRONLY | O_CLOEXEC | flags, mode));
    if (fd < 0) return err_errno(err, "cannot write %s", path);
    int result = offset && lseek(fd, (off_t)offset, SEEK_SET) < 0 ? err_errno(err, "cannot write %s", path) : 0;
    for (size_t done = 0; done < size && !result;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (put <= 0)
            result = err_errno(err, "cannot write %s", path);
        else
            done += (size_t)put;
    }
    if (close(fd) && errno != EINTR && !result) result = err_errno(err, "cannot write %s", path);
    return result;
}

int file_write(const char *path, int flags, int mode, const void *bytes, size_t size, struct err *err)
{
    return file_write_at(path, flags, mode, 0, bytes, size, err);
}

bool file_make_parents(const char *path)
{
    char folder[PATH_MAX];
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        size_t length = (size_t)(slash - path);
        if (length >= sizeof folder) return errno = ENAMETOOLONG, false;
        *(char *)mempcpy(folder, path, length) = '\0';
        /* On some file systems mkdir refuses a folder that exists with another error than EEXIST. */
        struct stat status;
        if (stat(folder, &status) && mkdir(folder, 0700) && errno != EEXIST) return false;
    }
    return true;
}
