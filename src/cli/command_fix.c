#include <errno.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/fix/cures.h"
#include "cli/fix/present.h"
#include "cli/output.h"
#include "cli/proofs.h"
#include "cli/trials/invocation.h"
#include "report/terminal.h"

static const struct command_option own_options[] = {
    {"--apply", NULL, "also write the proven patch into your files"},
    {"--steps", "N", "end each run after N steps; the default is about 30 s of steps"},
    {"--try", "FILE=NEW", "prove your own version NEW of FILE, in place of caulk's; may be repeated"},
    {"--upstream", "FILE", "write the proven patch to an installed package as a diff; it is never applied"},
    {"--allow-network", NULL, "let each run reach servers; what it sends to them is sent for real"},
    {"--json", "FILE", "also write the outcome as JSON"},
    {"--markdown", NULL, "print a bug report with the diff and its proof, in place of the diff"},
    {0},
};

struct options {
    const char *upstream_path;
    bool markdown;
    struct invocation invocation;
};

static int parse(const struct arguments *arguments, struct options *options)
{
    *options = (struct options){arguments_get(arguments, "--upstream"), arguments_get(arguments, "--markdown")};
    if (output_refuses(options->upstream_path) || invocation_parse(&options->invocation, arguments, "fix"))
        return EXIT_TROUBLE;
    if (options->markdown && invocation_json_takes_stdout(&options->invocation))
        return cli_fail("--markdown and --json cannot both write to -");
    if (options->upstream_path && str_is(options->upstream_path, "-"))
        return cli_fail("stdout is for the patch to your own files; give --upstream the name of a file");
    uint64_t steps = options->invocation.trials.steps;
    if (steps && steps < STEPS_ADVISED)
        return cli_fail("a proof needs at least %d steps, and --steps gives %d", STEPS_ADVISED, (int)steps);
    return 0;
}

static void say(const char *text, bool ends_paragraph)
{
    struct terminal t = terminal_for(STDERR_FILENO);
    terminal_put(&t, STYLE_BOLD, "caulk: ");
    terminal_wrap(&t, STYLE_PLAIN, 7, text);
    terminal_end_line(&t);
    if (ends_paragraph) terminal_end_line(&t);
    terminal_flush(&t, STDERR_FILENO);
}

static void announce(struct sandbox *sandbox)
{
    say(arena_printf(&sandbox->arena,
                     "the program will run several times. The files that it writes go to a scratch folder, so your "
                     "checkpoints and logs stay as they are. %s",
                     sandbox->allows_network ? "What it sends over the network is sent in each run."
                                             : "It reaches no server but those that it starts."),
        !sandbox->machine.card_option);
    if (sandbox->machine.card_option)
        say("the card is simulated. Values that are too costly to compute count as the same only if the same "
            "operators made them from the same inputs.",
            true);
}

/* A program may catch the error and go on, or fail of it much later. */
static void tell_refusals(struct sandbox *sandbox)
{
    const char *refused = isolation_refused(&sandbox->isolation);
    if (!refused) return;
    say(arena_printf(&sandbox->arena,
                     "refused in that run: %s. If the program needs that, `--allow-network` permits it.", refused),
        false);
}

/* A hub in its offline mode tries no call that could be refused. */
static bool misses_download(const struct sandbox *sandbox, const struct trial *trial)
{
    return !sandbox->allows_network &&
           (strcasestr(trial->errors, "offline") || strstr(trial->errors, "huggingface.co"));
}

/* Without a finding, a failure is the program's own, and its last words say why. */
static int check_original(struct sandbox *sandbox, const struct trial *original, struct err *err)
{
    vec_each (finding, &original->diagnosis.findings)
        if (search_wants(finding)) return 0;
    if (!original->failure) return 0;
    trials_show_errors(original);
    const char *refused = isolation_refused(&sandbox->isolation);
    if (refused && !diagnosis_died(&original->diagnosis))
        return err_set(err, -1, "the program fails in a trial, which refused %s; `--allow-network` permits it",
                       refused);
    if (misses_download(sandbox, original))
        return err_set(err, -1,
                       "the program fails in a trial, where hubs are offline; run it once to fill their "
                       "caches, or let it download with `--allow-network`");
    return err_set(err, -1,
                   diagnosis_died(&original->diagnosis)
                       ? "the program runs out of memory, but keeps none that a patch could free; `caulk "
                         "fit` finds what makes it fit"
                       : "the program fails as it is, so there is nothing to hold a patch to");
}

/* Also when there is none, so that an old diff is not taken for this run's. */
static int write_upstream(const struct search *search, const char *path, struct err *err)
{
    struct text diff = {0};
    present_upstream(search, &diff);
    int result = output_replace(path, &diff, err);
    text_free(&diff);
    return result;
}

static int finish(struct search *search, const struct options *options, struct err *err)
{
    const struct invocation *invocation = &options->invocation;
    int result = present_text(search, !invocation_json_takes_stdout(invocation) && !options->markdown, err);
    struct shown_proof proof = present_proof(search);
    if (!result && options->markdown) result = output_markdown(&search->original->diagnosis, &proof, err);
    if (proof.diff)
        proofs_keep(&proof, search->upstreams.count ? search->upstreams.at->finding : search->cures.at->finding);
    if (!result && options->upstream_path) result = write_upstream(search, options->upstream_path, err);
    bool was_applied = false;
    if (!result) result = invocation_apply(invocation, &search->trials, &search->best.patch, &was_applied, err);
    if (!result) present_ending(search, was_applied);
    struct text json = {0};
    present_json(search, was_applied, &json);
    result = invocation_write_json(invocation, &json, result, err);
    text_free(&json);
    return result;
}

static int run(struct arguments *arguments)
{
    struct options options;
    if (parse(arguments, &options)) return EXIT_TROUBLE;

    struct search search = {0};
    struct sandbox *sandbox = &search.trials.sandbox;
    struct candidate *own = arguments_get(arguments, "--try") ? arena_alloc(&search.arena, 1, sizeof *own) : NULL;
    struct err err;
    int result = trials_open(&search.trials, &options.invocation.trials, &err);
    vec_each (given, &arguments->options)
        if (!result && str_is(given->name, "--try"))
            result = candidates_add_replacement(own, &search.arena, sandbox->folder, given->value, &err);
    if (!result && own) result = candidates_find_root(own, &search.arena, sandbox, &err);
    if (!result) announce(sandbox);
    if (!result) result = search_begin(&search, &err);
    if (!result) result = check_original(sandbox, search.original, &err);
    if (!result) tell_refusals(sandbox);
    if (!result) result = cures_find(&search, own, &err);
    if (result == -EINTR && (search.cures.count || search.upstreams.count)) result = 0;
    if (!result) result = search_make_diffs(&search, &err);
    if (!result) result = finish(&search, &options, &err);
    int status = result ? cli_fail("%s", err.message) : (int)present_outcome(&search);
    trials_close(&search.trials);
    search_free(&search);
    return status;
}

const struct command command_fix = {
    .name = "fix",
    .operands = PROGRAM_OPERANDS,
    .summary = "write the patch, run it, and show it with its proof",
    .about = "Diagnoses the program, writes the smallest change that cures it, and runs that to prove it. The\n"
             "diff goes to stdout, and the proof to stderr. The program runs several times. What it writes\n"
             "goes to a scratch folder, and it reaches no server but those that it starts. Ctrl-C shows what\n"
             "was proven so far.\n"
             "Exit status: 0 fixed, 2 trouble, 3 no proven fix, 4 partly fixed, 5 nothing to fix,\n"
             "6 only a patch to an installed package was proven.\n",
    .options = {own_options, machine_option_list},
    .run = run,
};
