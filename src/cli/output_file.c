#include "cli/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/util.h"
#include "cli/cli.h"

static bool is_script(const char *path, bool is_file)
{
    char start[3] = "";
    return str_ends(path, ".py") || str_ends(path, ".ipynb") || str_ends(path, ".sh") ||
           (is_file && file_peek(path, start, sizeof start) && str_is(start, "#!"));
}

static bool is_programs_data(const char *path)
{
    static const char *const suffixes[] = {".pt",  ".pth", ".ckpt", ".safetensors", ".npy",
                                           ".npz", ".h5",  ".yaml", ".yml",         ".toml"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (str_ends(path, suffixes[i])) return true;
    return false;
}

int output_check(const char *path, struct err *err)
{
    struct stat status;
    struct arena arena = {0};
    bool exists = !stat(path, &status);
    int result = 0;
    if (exists && S_ISDIR(status.st_mode))
        result = err_set(err, -EISDIR, "cannot write %s: it is a folder", path);
    else if (is_script(path, exists && S_ISREG(status.st_mode)))
        result =
            err_set(err, -EINVAL, "%s is a script, and the option before it takes the name of a file to write", path);
    else if (exists && is_programs_data(path))
        result = err_set(err, -EEXIST, "%s looks like a checkpoint or a configuration; choose another name to write to",
                         path);
    else if (!str_is(path, "-") &&
             access(exists ? path : arena_printf(&arena, "%s/.", dirname(arena_printf(&arena, "%s", path))), W_OK))
        result = err_errno(err, "cannot write %s", path);
    arena_free(&arena);
    return result;
}

int output_refuses(const char *path)
{
    struct err err;
    return path && output_check(path, &err) ? cli_fail("%s", err.message) : 0;
}

int output_write(const char *path, const struct text *text, struct err *err)
{
    if (!str_is(path, "-")) return file_write(path, O_CREAT | O_TRUNC, 0666, text->at, text->count, err);
    return fputs(text_str(text), stdout) < 0 || fflush(stdout) ? err_errno(err, "cannot write to stdout") : 0;
}

int output_replace(const char *path, const struct text *text, struct err *err)
{
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like any other */
    if (!path) {
        bool is_written = fwrite(text_str(text), 1, text->count, stdout) == text->count;
        return !fclose(stdout) && is_written ? 0 : err_errno(err, "cannot write to stdout");
    }
    struct stat status;
    if (!stat(path, &status) && !S_ISREG(status.st_mode)) return file_write(path, 0, 0, text->at, text->count, err);
    return folders_replace_file(path, text, err);
}
