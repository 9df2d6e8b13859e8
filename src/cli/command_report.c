#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "gate/accept.h"
#include "report/report_tables.h"

static const struct command_option own_options[] = {
    {"--now", NULL, "first ask the running job for a fresh census"},
    {"--peak", NULL, "what the peak is made of, and what would lower it"},
    {"--by", "phase|line|op|module", "a table of one step: allocated, live at the peak, and still held"},
    {"--json", "FILE", "also write the report as JSON; - prints that in place of the text"},
    {"--markdown", NULL, "a bug report to paste, with the proof if `caulk fix` has made one since"},
    {"--sarif", "FILE", "also write the findings as SARIF, for a pull request or an editor"},
    {"--prometheus", "FILE", "also write the figures to that .prom file, for the node exporter"},
    {0},
};

static int report(const char *path, struct output *wanted)
{
    if (runs_is_snapshot(path) && wanted->by && !str_is(wanted->by, "line"))
        return cli_fail("a snapshot records lines, but not each block's %s; use `caulk run` for that table",
                        wanted->by);
    struct diagnosis diagnosis;
    struct err err;
    if (runs_diagnose(path, &diagnosis, &err)) return cli_fail("%s", err.message);
    /* A snapshot's report has all that is known of its peak, and its one table. */
    if (diagnosis.snapshot) {
        wanted->peak = false;
        wanted->by = NULL;
    }
    accept_by_config(&diagnosis, &wanted->gating->config);
    int status = output_report(&diagnosis, STDOUT_FILENO, wanted);
    diagnosis_free(&diagnosis);
    return status;
}

static int run(struct arguments *arguments)
{
    const char *path = arguments->operands[0], *json_path = arguments_get(arguments, "--json");
    struct gating gating = {0};
    struct output wanted = {.markdown = arguments_get(arguments, "--markdown"),
                            .peak = arguments_get(arguments, "--peak"),
                            .by = arguments_get(arguments, "--by"),
                            .gating = &gating};
    if (wanted.by && !report_is_table(wanted.by))
        return cli_fail("--by takes phase, line, op or module, not '%s'", wanted.by);
    if (json_path && (str_ends(json_path, TRACE_SUFFIX) || runs_is_snapshot(json_path)))
        return cli_fail("--json takes the file to write, and %s is a trace", json_path);
    if (wanted.markdown && (wanted.peak || wanted.by))
        return cli_fail("--markdown and %s each take the report's place; choose one", wanted.peak ? "--peak" : "--by");
    if (output_prepare(&wanted, arguments)) return EXIT_TROUBLE;
    struct err err;
    int status = gating_prepare(&gating, arguments);
    if (!status && arguments->operand_count > 1)
        status = cli_fail("report takes one trace or folder; put the traces of one run in one folder");
    if (!status && !path && runs_latest(&arguments->arena, &path, &err)) status = cli_fail("%s", err.message);
    /* Without a fresh census, the report on what there is still stands. */
    if (!status && arguments_get(arguments, "--now") && !runs_is_snapshot(path) && !access(path, F_OK) &&
        steer_census_now(path, &err))
        cli_fail("%s", err.message);
    wanted.traces = path;
    if (!status) status = report(path, &wanted);
    gating_free(&gating);
    return status;
}

const struct command command_report = {
    .name = "report",
    .operands = "[TRACE]",
    .summary = "the report again, for the latest run or the one given",
    .about = "Reports on a run that has finished, is still going, or was killed. TRACE is a run's folder or\n"
             "one trace file. Without it, the latest run that `caulk run` kept in its cache is used.\n"
             "TRACE may also be a file from torch.cuda.memory._dump_snapshot.\n" GATING_ABOUT,
    .options = {own_options, page_option_list, gating_option_list},
    .run = run,
};
