#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/util.h"
#include "cli/attach/visit.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/runs.h"
#include "gate/accept.h"

static const struct command_option own_options[] = {
    {"--steps", "N", "watch for N steps, and not until there is a verdict"},
    {"--seconds", "N", "watch for N seconds"},
    {"--json", "FILE", "also write the report as JSON; - for stdout"},
    {"--sarif", "FILE", "also write the findings as SARIF, for a pull request or an editor"},
    {"--prometheus", "FILE", "keep that .prom file up to date while watching, for the node exporter"},
    {"-o", "FOLDER", "keep the traces there, and not in caulk's cache"},
    {0},
};

static int parse_process(const struct arguments *arguments, struct remote *root)
{
    if (arguments->operand_count != 1)
        return cli_fail(
            "attach takes the id of one process, such as the job's launcher; `pgrep -af python` lists some");
    const char *text = arguments->operands[0];
    uint64_t pid = strspn(text, "0123456789") == strlen(text) ? strtoull(text, NULL, 10) : 0;
    if (str_ends(text, ".py")) return cli_fail("attach takes a process id; `pgrep -of %s` finds it", text);
    if (!pid || pid > INT_MAX) return cli_fail("attach takes a process id, not '%s'", text);
    if (!remote_identify(root, (pid_t)pid))
        return cli_fail("there is no process %s here; a job in a container has another id outside it", text);
    if (root->id.leader != root->pid) return cli_fail("%s is a thread; its process is %d", text, root->id.leader);
    return root->pid == getpid() ? cli_fail("%s is this command itself", text) : 0;
}

static int parse_seconds(const char *text, double *seconds)
{
    if (!text) return 0;
    char *end;
    *seconds = strtod(text, &end);
    return !*end && *seconds > 0 && isfinite(*seconds) ? 0
                                                       : cli_fail("--seconds takes a number above 0, not '%s'", text);
}

static int report(const char *traces, struct output *wanted)
{
    struct diagnosis diagnosis;
    struct err err;
    if (runs_diagnose(traces, &diagnosis, &err)) return cli_fail("%s", err.message);
    accept_by_config(&diagnosis, &wanted->gating->config);
    wanted->traces = traces;
    int status = output_report(&diagnosis, STDOUT_FILENO, wanted);
    diagnosis_free(&diagnosis);
    return status;
}

static int attach(struct arguments *arguments, struct visit_plan plan, struct output *wanted)
{
    struct arena *arena = &arguments->arena;
    struct install install;
    struct err err;
    const char *chosen = arguments_get(arguments, "-o"), *traces = NULL;
    int result = install_find(arena, &install, &err);
    if (!result) result = runs_create(arena, chosen, &plan.folder, &err);
    if (result) return cli_fail("%s", err.message);
    plan.package = install.package;
    result = visit_run(&plan, arena, &traces, &err);
    if (!chosen && (result || traces != plan.folder)) folders_remove(plan.folder);
    return result ? cli_fail("%s", err.message) : report(traces, wanted);
}

static int run(struct arguments *arguments)
{
    struct gating gating = {0};
    struct output wanted = {.gating = &gating};
    struct visit_plan plan = {.dashboards = &wanted.dashboards};
    bool is_wrong = program_parse_steps(arguments_get(arguments, "--steps"), &plan.steps) ||
                    parse_seconds(arguments_get(arguments, "--seconds"), &plan.seconds) ||
                    parse_process(arguments, &plan.root) || gating_prepare(&gating, arguments) ||
                    output_prepare(&wanted, arguments);
    const char *prometheus = wanted.dashboards.prometheus_path;
    if (!is_wrong && prometheus && str_is(prometheus, "-"))
        is_wrong = cli_fail("--prometheus needs a file that can be replaced while the job runs");
    int status = is_wrong ? EXIT_TROUBLE : attach(arguments, plan, &wanted);
    gating_free(&gating);
    return status;
}

const struct command command_attach = {
    .name = "attach",
    .operands = "PID",
    .summary = "diagnose a job that is running already, and leave it running",
    .about = "Watches the process and all that it has started until there is a verdict, prints the report, and\n"
             "takes its hooks out. --steps, --seconds and Ctrl-C end the watching, never the job. It needs the\n"
             "permission that a debugger would, and the job's minor version of Python.\n" GATING_ABOUT,
    .options = {own_options, page_option_list, gating_option_list},
    .run = run,
};
