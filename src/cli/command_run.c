#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/launch.h"
#include "cli/lookout.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "gate/accept.h"

static const char help[] =
    "usage: caulk run [OPTIONS] SCRIPT [ARGS]\n"
    "       caulk run [OPTIONS] -m MODULE [ARGS]\n"
    "       caulk run [OPTIONS] -- COMMAND [ARGS]\n"
    "\n"
    "Runs the program unchanged, and prints a report to stderr when it ends. Ctrl-C gives the report\n"
    "so far. The exit status is the program's own, unless that is 0 and a gate is set.\n"
    "\n"
    "  --json FILE       also write the report as JSON\n"
    "  --html FILE       also write it as a page with charts, in one file that works offline\n"
    "  --no-source       leave source text and home folders out of that page\n"
    "  -o FOLDER         keep the traces there, and not in caulk's cache\n"
    "  --steps N         end the job after N steps, without running its `finally` blocks and exit handlers\n"
    "  --until-verdict   end it in the same way once the verdict is firm\n";

struct options {
    const char *json_path, *folder, *steps_text;
    struct page_options page;
    struct gating gating;
    uint64_t steps;
    struct program program;
    bool until_verdict;
};

static int parse(char **args, struct options *options)
{
    while (program_follows_later(args)) {
        if (cli_option(&args, "--json", &options->json_path) || cli_option(&args, "-o", &options->folder)) continue;
        if (cli_option(&args, "--steps", &options->steps_text) || page_option(&args, &options->page)) continue;
        if (gating_option(&args, &options->gating)) continue;
        if (!str_is(*args, "--until-verdict")) return cli_fail("unknown option '%s'; see `caulk run --help`", *args);
        options->until_verdict = true;
        args++;
    }
    if (gating_prepare(&options->gating)) return EXIT_TROUBLE;
    if (program_parse_steps(options->steps_text, &options->steps) || program_check_json(options->json_path))
        return EXIT_TROUBLE;
    if (page_check(&options->page, options->json_path)) return EXIT_TROUBLE;
    if (options->folder && !options->folder[0]) return cli_fail("-o needs a folder");
    return program_parse(args, "run", &options->program);
}

static int report(const char *folder, struct rec_end end, const struct options *options)
{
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
    }
    diagnosis.program = program_quoted(&diagnosis.arena, &options->program);
    accept_by_config(&diagnosis, &options->gating.config);
    struct output wanted = {.json_path = options->json_path,
                            .page = options->page,
                            .traces = result ? NULL : folder,
                            .gating = &options->gating};
    return output_report(&diagnosis, STDERR_FILENO, &wanted);
}

/* In a process of its own, so that no fault in the report can change how the run ends. Returns its status. */
static int report_apart(const char *folder, struct rec_end end, const struct options *options)
{
    int report_status = 0;
    pid_t pid = fork();
    if (pid == 0) _exit(report(folder, end, options));
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &report_status, 0)) < 0 ||
        (WIFSIGNALED(report_status) && WTERMSIG(report_status) != SIGPIPE))
        return cli_fail("the report could not be made; the traces are in %s", folder);
    return WIFEXITED(report_status) ? WEXITSTATUS(report_status) : EXIT_TROUBLE;
}

int command_run(char **args)
{
    if (cli_is_help(*args)) return cli_print(help) ? EXIT_TROUBLE : cli_print(gating_help);
    struct options options = {0};
    if (parse(args, &options)) return EXIT_TROUBLE;

    struct arena arena = {0};
    struct install install;
    struct err err;
    const char *folder = NULL;
    uint64_t kills_before = cgroup_kill_count();
    struct lookout lookout = {0};
    int status = 0, result = install_find(&arena, &install, &err);
    if (!result && options.json_path) result = output_check(options.json_path, &err);
    if (!result) result = runs_create(&arena, options.folder, &folder, &err);
    if (!result && (options.steps || options.until_verdict)) result = steer_stop_at(folder, options.steps, &err);
    if (!result) {
        lookout_open(&lookout, folder, options.steps || options.until_verdict, options.until_verdict);
        program_set_environment(&arena, &install, folder, getpid());
        result =
            launch_and_wait(program_command_line(&arena, &options.program, &install), &lookout.watcher, &status, &err);
        lookout_close(&lookout);
        if (result && !options.folder) rmdir(folder);
    }
    struct rec_end end = program_ending(status, kills_before);
    if (lookout.has_stopped) end.how = ENDED_STOPPED;
    int report_status = result ? 0 : report_apart(folder, end, &options);
    gating_free(&options.gating);
    arena_free(&arena);
    if (result) return cli_fail("%s", err.message);
    /* The program's own failure says more than the gate's. */
    if (!status && gate_is_on(&options.gating.rules)) return report_status;
    launch_end_like(status);
}
