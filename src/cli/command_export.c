#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/runs.h"
#include "report/export/export.h"

static const struct command_option own_options[] = {
    {"--format", "perfetto|memory-viz|csv", "the format, which must be given"},
    {"-o", "FILE", "write there and not to stdout"},
    {0},
};

struct format {
    const char *name;
    exporter *write;
    bool is_binary, is_pickle;
};

static const struct format *find_format(const char *name)
{
    static const struct format formats[] = {
        {"perfetto", export_perfetto, true}, {"memory-viz", export_memory_viz, true, true}, {"csv", export_csv}};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (str_is(name, formats[i].name)) return &formats[i];
    return NULL;
}

/* In what follows, an `output` of NULL is stdout. */
static bool is_terminal(const char *output, const struct stat *status)
{
    if (!output) return isatty(STDOUT_FILENO);
    int fd = S_ISCHR(status->st_mode) ? open(output, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    bool result = isatty(fd);
    close(fd);
    return result;
}

static int check_output(const struct format *format, const char *input, const char *output, struct err *err)
{
    struct stat status;
    bool exists = !(output ? stat(output, &status) : fstat(STDOUT_FILENO, &status));
    if (exists && S_ISREG(status.st_mode) && runs_includes(input, &status))
        return err_set(err, -EINVAL, "%s is an input of this export; write to another file",
                       output ? output : "stdout");
    if (exists && format->is_binary && is_terminal(output, &status))
        return err_set(err, -EINVAL, "the %s format is binary, and is not written to a terminal; name a file with -o",
                       format->name);
    if (!output) return 0;
    if (str_ends(output, TRACE_SUFFIX) || (!format->is_pickle && runs_is_snapshot(output)))
        return err_set(err, -EINVAL, "-o takes the file to write, and %s names a trace", output);
    return output_check(output, err);
}

static int visit_path(const void *path, trace_visitor *visitor, void *context, struct err *err)
{
    return runs_visit(path, visitor, context, err);
}

static int run(struct arguments *arguments)
{
    if (arguments->operand_count > 1)
        return cli_fail("export takes one trace or folder; name the file to write with -o");
    const char *input = arguments->operands[0], *output = arguments_get(arguments, "-o");
    const char *name = arguments_get(arguments, "--format");
    if (!name || !name[0]) return cli_fail("export needs --format perfetto, memory-viz or csv");
    const struct format *format = find_format(name);
    if (!format) return cli_fail("unknown format '%s'; choose perfetto, memory-viz or csv", name);
    if (output && (str_is(output, "-") || str_is(output, "/dev/stdout"))) output = NULL;

    struct text text = {0};
    struct err err;
    int result = input ? 0 : runs_latest(&arguments->arena, &input, &err);
    if (!result) result = check_output(format, input, output, &err);
    if (!result && format->is_pickle && runs_is_snapshot(input))
        result = err_set(&err, -EINVAL, "%s is a pickle already: open it in PyTorch's viewer as it is", input);
    if (!result) result = format->write(&(struct traces){input, input, visit_path}, &text, &err);
    if (!result) result = output_replace(output, &text, &err);
    text_free(&text);
    return result ? cli_fail("%s", err.message) : 0;
}

const struct command command_export = {
    .name = "export",
    .operands = "[TRACE]",
    .summary = "a run for Perfetto, PyTorch's memory viewer or a spreadsheet",
    .about = "Writes a run for another viewer. TRACE is a run's folder or one trace file. Without it, the\n"
             "latest run that `caulk run` kept in its cache is used. For perfetto and csv, TRACE may also be\n"
             "a file from torch.cuda.memory._dump_snapshot.\n"
             "\n"
             "  perfetto     totals over time, censuses and findings, for ui.perfetto.dev\n"
             "  memory-viz   tensor memory by line, as a pickle for pytorch.org/memory_viz\n"
             "  csv          one row for each sample\n",
    .options = {own_options},
    .run = run,
};
