#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "gate/accept.h"
#include "report/report_peak.h"

static const char help[] =
    "usage: caulk report [--now] [--peak] [--by phase|line|op|module] [--json FILE]\n"
    "                    [--html FILE [--no-source]] [GATE OPTIONS] [TRACE]\n"
    "\n"
    "Reports on a run that has finished, is still going, or was killed. TRACE is a run's folder or\n"
    "one trace file. Without it, the latest run that `caulk run` kept in its cache is used.\n"
    "TRACE may also be a file from torch.cuda.memory._dump_snapshot.\n"
    "\n"
    "  --now         first ask the running job for a fresh census\n"
    "  --peak        what the peak is made of, and what would lower it\n"
    "  --by WHAT     a table of one step: allocated, live at the peak, and still held\n"
    "  --json FILE   also write the report as JSON; - prints that in place of the text\n"
    "  --html FILE   also write it as a page with charts, in one file that works offline\n"
    "  --no-source   leave source text and home folders out of that page\n";

static int report(const char *path, const struct output *wanted)
{
    if (runs_is_snapshot(path) && wanted->by && !str_is(wanted->by, "line"))
        return cli_fail("a snapshot records lines, but not each block's %s; use `caulk run` for that table",
                        wanted->by);
    if (runs_is_snapshot(path) && wanted->page.path)
        return cli_fail("a snapshot has no steps or holders to draw; leave out --html, or record with `caulk run`");
    if (runs_is_snapshot(path)) return output_snapshot(path, wanted);
    struct diagnosis diagnosis;
    struct err err;
    if (runs_diagnose(path, &diagnosis, &err)) return cli_fail("%s", err.message);
    accept_by_config(&diagnosis, &wanted->gating->config);
    int status = output_report(&diagnosis, STDOUT_FILENO, wanted);
    diagnosis_free(&diagnosis);
    return status;
}

int command_report(char **args)
{
    const char *path = NULL;
    struct gating gating = {0};
    struct output wanted = {.gating = &gating};
    bool now = false;
    while (*args) {
        if (cli_is_help(*args)) return cli_print(help) ? EXIT_TROUBLE : cli_print(gating_help);
        if (cli_option(&args, "--json", &wanted.json_path) || cli_option(&args, "--by", &wanted.by)) continue;
        if (page_option(&args, &wanted.page) || gating_option(&args, &gating)) continue;
        const char *arg = *args++;
        if (str_is(arg, "--peak"))
            wanted.peak = true;
        else if (str_is(arg, "--now"))
            now = true;
        else if (arg[0] == '-')
            return cli_fail("unknown option '%s'; see `caulk report --help`", arg);
        else if (path && !gating.fault.message[0])
            return cli_fail("report takes one trace or folder; put the traces of one run in one folder");
        else
            path = arg;
    }
    const char *json_path = wanted.json_path;
    if (wanted.by && !report_is_table(wanted.by))
        return cli_fail("--by takes phase, line, op or module, not '%s'", wanted.by);
    if (json_path && !json_path[0]) return cli_fail("--json needs a file name");
    if (json_path && (str_ends(json_path, TRACE_SUFFIX) || runs_is_snapshot(json_path)))
        return cli_fail("--json takes the file to write, and %s is a trace", json_path);
    if (page_check(&wanted.page, json_path)) return EXIT_TROUBLE;
    struct arena arena = {0};
    struct err err;
    int status = gating_prepare(&gating);
    if (!status && !path && runs_latest(&arena, &path, &err)) status = cli_fail("%s", err.message);
    /* Without a fresh census, the report on what there is still stands. */
    if (!status && now && !runs_is_snapshot(path) && !access(path, F_OK) && steer_census_now(path, &err))
        cli_fail("%s", err.message);
    wanted.traces = path;
    if (!status) status = report(path, &wanted);
    gating_free(&gating);
    arena_free(&arena);
    return status;
}
