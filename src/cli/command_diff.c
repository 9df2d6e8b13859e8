#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"
#include "cli/child.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/runs.h"
#include "diff/diff.h"
#include "gate/accept.h"
#include "report/report.h"

static const struct command_option own_options[] = {
    {"--json", "FILE", "also write the changes as JSON; - prints that in place of the text"},
    {"--tolerance", "PERCENT", "by how much a figure may move and count as the same; 10 by default"},
    {"--config", "FILE", "take [tool.caulk] from there, and not from the nearest pyproject.toml"},
    {0},
};

struct options {
    const char *paths[2], *json_path;
    double tolerance;
};

static int parse(const struct arguments *arguments, struct options *options)
{
    if (arguments->operand_count > COUNT_OF(options->paths))
        return cli_fail("diff takes two runs, and '%s' is a third", arguments->operands[2]);
    for (size_t i = 0; i < arguments->operand_count; i++) options->paths[i] = arguments->operands[i];
    options->json_path = arguments_get(arguments, "--json");
    const char *tolerance = arguments_get(arguments, "--tolerance");
    char *end = NULL;
    options->tolerance = tolerance ? strtod(tolerance, &end) / 100 : DIFF_DEFAULT_TOLERANCE;
    if (tolerance &&
        (end == tolerance || end[strspn(end, " %")] || !(options->tolerance >= 0 && options->tolerance < 1e6)))
        return cli_fail("--tolerance takes a percentage such as 5 or 2.5%%, not '%s'", tolerance);
    return 0;
}

static int read_report(const char *path, struct diagnosis *out, struct err *err)
{
    struct value *root = NULL;
    int result = child_read_document(&out->arena, "json", path, &root, err);
    return result ? result : report_read(out, root, path, err);
}

/* `caulk diff --json old.json new.json` must not overwrite the old report. */
static int check_output(const struct options *options, struct err *err)
{
    const char *path = options->json_path;
    struct stat status;
    if (!path || str_is(path, "-")) return 0;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return output_check(path, err);
    struct diagnosis report = {0};
    bool is_report = !read_report(path, &report, err);
    diagnosis_free(&report);
    if (is_report || str_ends(path, TRACE_SUFFIX) || runs_is_snapshot(path))
        return err_set(err, -EEXIST, "--json takes the file to write, and %s holds a run; use `--json -` to print",
                       path);
    return output_check(path, err);
}

/* A pipe can only be a report, as in <(git show main:report.json). */
static bool is_json(const char *path)
{
    struct stat status;
    char start[64];
    if (stat(path, &status) || S_ISDIR(status.st_mode)) return false;
    return !S_ISREG(status.st_mode) || str_ends(path, ".json") ||
           (file_peek(path, start, sizeof start) && start[strspn(start, "\xef\xbb\xbf \t\r\n")] == '{');
}

static int load(const char *path, const struct config *config, struct diagnosis *out, struct err *err)
{
    int result = (is_json(path) && !runs_is_snapshot(path) ? read_report : runs_diagnose)(path, out, err);
    if (!result) accept_by_config(out, config);
    return result;
}

static int show(const struct diagnosis *runs, const struct options *options)
{
    struct diff diff = diff_compare(&runs[0], &runs[1], options->tolerance);
    struct terminal t = terminal_for(STDOUT_FILENO);
    struct text json = {0};
    struct err err;
    if (!options->json_path || !str_is(options->json_path, "-")) diff_text(&diff, &t);
    diff_json(&diff, &json);
    int result = output_write("-", &t.out, &err);
    if (!result && options->json_path) result = output_write(options->json_path, &json, &err);
    int status = result ? cli_fail("%s", err.message) : diff_exit_status(&diff);
    text_free(&t.out);
    text_free(&json);
    diff_free(&diff);
    return status;
}

static int run(struct arguments *arguments)
{
    struct options options = {0};
    if (parse(arguments, &options)) return EXIT_TROUBLE;
    struct config config;
    struct diagnosis runs[2] = {0};
    struct err err;
    int result = config_load(&config, arguments_get(arguments, "--config"), &err);
    if (!result) result = check_output(&options, &err);
    for (size_t i = 0; i < COUNT_OF(runs) && !result; i++) {
        if (!options.paths[i]) result = runs_recent(&arguments->arena, COUNT_OF(runs) - 1 - i, &options.paths[i], &err);
        if (!result) result = load(options.paths[i], &config, &runs[i], &err);
    }
    int status = result ? cli_fail("%s", err.message) : show(runs, &options);
    for (size_t i = 0; i < COUNT_OF(runs); i++) diagnosis_free(&runs[i]);
    config_free(&config);
    return status;
}

const struct command command_diff = {
    .name = "diff",
    .operands = "[BEFORE [AFTER]]",
    .summary = "what changed between two runs",
    .about = "What changed in growth, peak and findings between two runs, also where lines have moved. Each\n"
             "is a run's folder, a trace, a report from --json, or a snapshot. AFTER is by default the latest\n"
             "run in caulk's cache, and BEFORE the one before it. It exits with 3 if the later run is worse,\n"
             "and with 4 if that shows too little to tell.\n",
    .options = {own_options},
    .run = run,
};
