#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"
#include "cli/cli.h"
#include "report/report.h"
#include "report/report_peak.h"

int output_check(const char *path, struct err *err)
{
    struct stat status;
    struct arena arena = {0};
    bool exists = !stat(path, &status);
    int result = 0;
    if (exists && S_ISDIR(status.st_mode))
        result = err_set(err, -EISDIR, "cannot write %s: it is a folder", path);
    else if (!str_is(path, "-") &&
             access(exists ? path : arena_printf(&arena, "%s/.", dirname(arena_printf(&arena, "%s", path))), W_OK))
        result = err_errno(err, "cannot write %s", path);
    arena_free(&arena);
    return result;
}

int output_write(const char *path, const struct text *text, struct err *err)
{
    if (!str_is(path, "-")) return file_write(path, O_CREAT | O_TRUNC, 0666, text->at, text->count, err);
    return fputs(text_str(text), stdout) < 0 || fflush(stdout) ? err_errno(err, "cannot write to stdout") : 0;
}

static int write_json(const struct diagnosis *diagnosis, const char *path, struct err *err)
{
    struct text json = {0};
    report_json(diagnosis, &json);
    int result = output_write(path, &json, err);
    text_free(&json);
    return result;
}

int output_report(const struct diagnosis *diagnosis, int fd, const struct output *wanted)
{
    const char *json_path = wanted->json_path, *page_path = wanted->page.path;
    bool stdout_is_taken = (json_path && str_is(json_path, "-")) || (page_path && str_is(page_path, "-"));
    if (!stdout_is_taken || fd != STDOUT_FILENO) {
        struct terminal t = terminal_for(fd);
        if (fd == STDERR_FILENO) terminal_end_line(&t);
        if (wanted->peak) report_peak_text(diagnosis, &t);
        if (wanted->peak && wanted->by) terminal_end_line(&t);
        if (wanted->by) report_table_text(diagnosis, wanted->by, &t);
        if (!wanted->peak && !wanted->by) report_text(diagnosis, &t);
        terminal_flush(&t, fd);
    }
    struct err err;
    int status = json_path && write_json(diagnosis, json_path, &err) ? cli_fail("%s", err.message) : 0;
    if (page_path && page_write(diagnosis, wanted->traces, &wanted->page, &err)) status = cli_fail("%s", err.message);
    return status;
}
