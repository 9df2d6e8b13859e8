/* output_replace.c: writes a file whole or not at all. */
#include "cli/output.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"

/* Leaves the cause of a failure in errno, as the next two do. */
static bool write_and_close(FILE *stream, const struct text *text)
{
    bool is_written = fwrite(text_str(text), 1, text->count, stream) == text->count;
    return !fclose(stream) && is_written;
}

static bool write_draft(int fd, mode_t mode, const struct text *text)
{
    (void)fchmod(fd, mode); /* some file systems have no modes */
    FILE *stream = fdopen(fd, "w");
    if (!stream) close(fd);
    return stream && write_and_close(stream, text);
}

/* By way of a draft beside it, so that a full disk leaves the old file as it was. A symbolic link stays one. */
static bool replace_file(const char *path, mode_t mode, const struct text *text)
{
    struct arena arena = {0};
    char resolved[PATH_MAX];
    if (realpath(path, resolved)) path = resolved;
    char *draft = arena_printf(&arena, "%s/.caulk-export-XXXXXX", dirname(arena_printf(&arena, "%s", path)));
    int fd = mkstemp(draft);
    bool is_done = fd >= 0 && write_draft(fd, mode, text) && !rename(draft, path);
    int cause = errno;
    if (!is_done && fd >= 0) unlink(draft);
    arena_free(&arena);
    errno = cause;
    return is_done;
}

int output_replace(const char *path, const struct text *text, struct err *err)
{
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like any other */
    if (!path) return write_and_close(stdout, text) ? 0 : err_errno(err, "cannot write to stdout");
    struct stat status;
    bool exists = !stat(path, &status);
    if (exists && !S_ISREG(status.st_mode)) return file_write(path, 0, 0, text->at, text->count, err);
    mode_t mask = umask(0);
    umask(mask);
    return replace_file(path, exists ? status.st_mode & 0777 : 0666 & ~mask, text)
               ? 0
               : err_errno(err, "cannot write %s", path);
}
