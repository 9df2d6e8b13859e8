#include "cli/page.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/output_file.h"
#include "cli/runs.h"
#include "report/html/html.h"
#include "report/html/privacy.h"

const struct command_option page_option_list[] = {
    {"--html", "FILE", "also write the report as a page with charts, in one file that works offline"},
    {"--no-source", NULL, "leave source text and home folders out of that page"},
    {0},
};

int page_prepare(struct page_options *options, const struct arguments *arguments)
{
    const char *path = arguments_get(arguments, "--html");
    *options = (struct page_options){path, arguments_get(arguments, "--no-source")};
    if (!path) return options->no_source ? cli_fail("--no-source applies to the page: add `--html FILE`") : 0;
    if (str_ends(path, TRACE_SUFFIX) || runs_is_snapshot(path))
        return cli_fail("--html takes the file to write, and %s is a trace", path);
    return output_refuses(path);
}

static void add_trace(void *html, const struct trace *trace, const struct rec_end *launcher)
{
    (void)launcher;
    html_add_trace(html, trace);
}

static int draw(const struct diagnosis *diagnosis, const char *traces, const struct page_options *options,
                struct err *err)
{
    struct text out = {0};
    struct html *html = html_new(diagnosis, options->no_source);
    int result = traces ? runs_visit(traces, add_trace, html, err) : 0;
    if (!result) {
        html_write(html, &out);
        result = output_write(options->path, &out, err);
    }
    html_free(html);
    text_free(&out);
    return result;
}

int page_write(const struct diagnosis *diagnosis, const char *traces, const struct page_options *options,
               struct err *err)
{
    struct stat status;
    if (traces && !stat(traces, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return err_set(err, -ESPIPE, "the page needs to read %s again: save the trace to a file first", traces);
    if (traces && !stat(options->path, &status) && runs_includes(traces, &status))
        return err_set(err, -EEXIST, "--html takes the file to write, and %s is a trace", options->path);
    if (!options->no_source) return draw(diagnosis, traces, options, err);
    struct diagnosis bare;
    privacy_reword(&bare, diagnosis);
    int result = draw(&bare, traces, options, err);
    diagnosis_free(&bare);
    return result;
}
