#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/util.h"
#include "cli/child.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/dashboards/lookout.h"
#include "cli/launch.h"
#include "cli/monitor.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/runs.h"
#include "cli/simulate/notes.h"
#include "cli/simulate/simulate.h"
#include "cli/steer.h"
#include "gate/accept.h"

static const struct command_option own_options[] = {
    {"--json", "FILE", "also write the report as JSON"},
    {"--sarif", "FILE", "also write the findings as SARIF, for a pull request or an editor"},
    {"--prometheus", "FILE", "keep that .prom file up to date while the job runs, for the node exporter"},
    {"--log-to", "tensorboard|mlflow|wandb", "add the figures and findings to the run that the program has open there"},
    {"-o", "FOLDER", "keep the traces there, and not in caulk's cache"},
    {"--steps", "N", "end the job after N steps, without running its `finally` blocks and exit handlers"},
    {"--until-verdict", NULL, "end it in the same way once the verdict is firm"},
    {"--to-end", NULL, "with --simulate: let the program finish, and not stop when enough was seen"},
    {"--allow-network", NULL, "with --simulate: let it reach servers, which then see what it sends"},
    {0},
};

struct options {
    const char *folder;
    struct output output;
    struct gating gating;
    uint64_t steps;
    struct program program;
    struct machine machine;
    bool until_verdict, to_end, allows_network;
};

static int check_combination(const struct options *options)
{
    if (!options->machine.card_option && (options->to_end || options->allows_network))
        return cli_fail("%s needs --simulate CARD", options->to_end ? "--to-end" : "--allow-network");
    const struct dashboards *dashboards = &options->output.dashboards;
    if (options->machine.card_option && dashboards_are_on(dashboards))
        return cli_fail("a simulation logs nothing; leave out %s",
                        dashboards->prometheus_path ? "--prometheus" : "--log-to");
    if (dashboards->prometheus_path && str_is(dashboards->prometheus_path, "-"))
        return cli_fail("--prometheus needs a file that can be replaced while the job runs");
    if (options->to_end && (options->steps || options->until_verdict))
        return cli_fail("--to-end and %s contradict each other", options->steps ? "--steps" : "--until-verdict");
    return 0;
}

static int parse(const struct arguments *arguments, struct options *options)
{
    *options = (struct options){.folder = arguments_get(arguments, "-o"),
                                .until_verdict = arguments_get(arguments, "--until-verdict"),
                                .to_end = arguments_get(arguments, "--to-end"),
                                .allows_network = arguments_get(arguments, "--allow-network")};
    if (gating_prepare(&options->gating, arguments) ||
        program_parse_steps(arguments_get(arguments, "--steps"), &options->steps) ||
        output_prepare(&options->output, arguments) || machine_parse(&options->machine, arguments) ||
        check_combination(options))
        return EXIT_TROUBLE;
    return program_parse(arguments->operands, "run", &options->program);
}

struct ended_run {
    const char *folder;
    struct rec_end end;
    const struct options *options;
};

static int report(const void *context)
{
    const struct ended_run *ended = context;
    const struct options *options = ended->options;
    const char *folder = ended->folder;
    struct rec_end end = ended->end;
    struct diagnosis diagnosis;
    struct err err;
    runs_write_ending(folder, &end, &err);
    int result = runs_diagnose_ended(folder, &end, NULL, &diagnosis, &err);
    if (result) {
        const char *why = result == -ENODATA
                              ? "no process imported PyTorch, or Python's -I, -E or -S option kept caulk out"
                              : err.message;
        diagnosis = (struct diagnosis){
            .verdict = VERDICT_INCONCLUSIVE, .reason = "nothing could be seen", .ended = end.how, .signal = end.status};
        (void)vec_add(&diagnosis.blind_spots, why);
        notes_attach(&diagnosis, folder);
    }
    diagnosis.program = program_quoted(&diagnosis.arena, &options->program);
    if (diagnosis.program)
        diagnosis.program = arena_printf(&diagnosis.arena, "%s%s", machine_quoted(&diagnosis.arena, &options->machine),
                                         diagnosis.program);
    accept_by_config(&diagnosis, &options->gating.config);
    struct output wanted = options->output;
    wanted.traces = result ? NULL : folder;
    wanted.gating = &options->gating;
    return output_report(&diagnosis, STDERR_FILENO, &wanted);
}

/* In a process of its own, so that no fault in the report can change how the run ends. Returns its status. */
static int report_apart(const char *folder, struct rec_end end, const struct options *options)
{
    int status = child_call(report, &(struct ended_run){folder, end, options});
    if (status < 0 || (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE))
        return cli_fail("the report could not be made; the traces are in %s", folder);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_TROUBLE;
}

static int run_for_real(struct arena *arena, const struct job *job, const struct options *options, const char *folder,
                        int *status, struct rec_end *end, struct err *err)
{
    bool may_stop = job->steps || job->until_verdict;
    int result = may_stop ? steer_stop_at(folder, job->steps, err) : 0;
    const struct dashboards *dashboards = &options->output.dashboards;
    if (!result) result = dashboards_open(dashboards, folder, err);
    if (result) return result;
    program_set_environment(arena, job->install, folder, getpid());
    struct monitor_plan plan = {folder, may_stop, job->until_verdict ? steer_stop_on_verdict : NULL};
    struct lookout lookout =
        lookout_start(&(struct lookout_plan){folder, dashboards, &options->gating.config, job->steps});
    result = monitor_run(program_command_line(arena, job->program, job->install), plan, status, end, err);
    lookout_stop(lookout);
    if (!result) dashboards_close(dashboards, folder);
    return result;
}

static int run(struct arguments *arguments)
{
    struct options options;
    if (parse(arguments, &options)) return EXIT_TROUBLE;

    struct arena arena = {0};
    struct install install;
    struct err err;
    const char *folder = NULL;
    struct rec_end end = {0};
    int status = 0, result = install_find(&arena, &install, &err);
    if (!result) result = runs_create(&arena, options.folder, &folder, &err);
    if (!result) {
        struct job job = {&options.machine, &options.program,      &install, options.steps, options.until_verdict,
                          options.to_end,   options.allows_network};
        sigprocmask(SIG_BLOCK, NULL, &job.mask);
        result = options.machine.card_option ? simulate(&arena, &job, folder, &status, &end, &err)
                                             : run_for_real(&arena, &job, &options, folder, &status, &end, &err);
        if (result && !options.folder) folders_remove(folder);
    }
    int report_status = result ? 0 : report_apart(folder, end, &options);
    gating_free(&options.gating);
    arena_free(&arena);
    if (result) return cli_fail("%s", err.message);
    /* The program's own failure says more than the gate's, unless the gate was there to find that failure. */
    bool is_foreseen = options.gating.rules.must_fit && report_status == EXIT_GATE_FAILED;
    if ((!status || is_foreseen) && gate_is_on(&options.gating.rules)) return report_status;
    launch_end_like(status);
}

const struct command command_run = {
    .name = "run",
    .operands = PROGRAM_OPERANDS,
    .summary = "watch a program, and report when it ends",
    .about = "Runs the program unchanged, and prints a report to stderr when it ends. Ctrl-C gives the report\n"
             "so far. The exit status is the program's own, unless that is 0 and a gate is set.\n" GATING_ABOUT,
    .options = {own_options, machine_option_list, page_option_list, gating_option_list},
    .run = run,
};
