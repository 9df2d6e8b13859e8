#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/fit/largest.h"
#include "cli/fit/options.h"
#include "cli/fit/table.h"
#include "cli/trials/invocation.h"

enum { EXIT_NOTHING_FITS = 3, USUAL_OPTIONS = 3, MOST_OPTIONS = 9 };
/* Of the first trial's steps. --vary has several that must each go that far. */
enum { SECONDS_OF_STEPS = 45, SECONDS_OF_VARIED_STEPS = 20 };

static const struct command_option own_options[] = {
    {"--vary", "NAME=VALUES",
     "find the largest of LOW..HIGH, or of A,B,C, that fits as {NAME} in ARGS; may be repeated"},
    {"--apply", NULL, "also write the first option's edit into your files"},
    {"--options", "N", "look for N ways to fit; 3 by default, as time allows"},
    {"--steps", "N", "end each run after N steps, and take no shortcut"},
    {"--to-end", NULL, "let each run finish, and take no shortcut"},
    {"--allow-network", NULL, "let each run reach servers; what it sends to them is sent for real"},
    {"--json", "FILE", "also write the answer as JSON; - prints that in place of the text"},
    {0},
};

static int parse(const struct arguments *arguments, struct fitting *fitting, struct invocation *invocation)
{
    if (invocation_parse(invocation, arguments, "fit")) return EXIT_TROUBLE;
    const char *options = arguments_get(arguments, "--options");
    bool varies = arguments_get(arguments, "--vary");
    fitting->bounds = (struct bounds){.steps = invocation->trials.steps,
                                      .to_end = arguments_get(arguments, "--to-end"),
                                      .seconds = varies ? SECONDS_OF_VARIED_STEPS : SECONDS_OF_STEPS};
    if (fitting->bounds.steps && fitting->bounds.to_end) return cli_fail("--to-end and --steps contradict each other");
    if (options && (strlen(options) != 1 || !strchr("123456789", options[0])))
        return cli_fail("--options takes a number from 1 to %d, not '%s'", MOST_OPTIONS, options);
    fitting->most_options = options ? strtoul(options, NULL, 10) : USUAL_OPTIONS;
    struct err err;
    vec_each (given, &arguments->options)
        if (str_is(given->name, "--vary") &&
            largest_add_range(fitting, given->value, &invocation->trials.program, &err))
            return cli_fail("%s", err.message);
    return 0;
}

static void announce(const struct sandbox *sandbox)
{
    struct terminal t = terminal_for(STDERR_FILENO);
    terminal_item(&t, STYLE_PLAIN,
                  sandbox->allows_network
                      ? "the program will run several times. What it writes goes to a scratch folder, and what it "
                        "sends over the network is sent in each run."
                      : "the program will run several times. What it writes goes to a scratch folder, and it reaches "
                        "no server but those that it starts.",
                  STYLE_BOLD, "caulk: ");
    terminal_end_line(&t);
    terminal_flush(&t, STDERR_FILENO);
}

/* An edit that could not be made still leaves the answer worth showing. */
static int finish(struct fitting *fitting, const struct invocation *invocation, struct err *err)
{
    const struct trials *trials = &fitting->search.trials;
    const struct option *best = table_best(fitting);
    bool was_applied;
    int result = invocation_apply(invocation, trials, best ? &best->patch : NULL, &was_applied, err);
    enum conclusion conclusion = trials->sandbox.interruption ? CONCLUSION_INTERRUPTED
                                 : was_applied                ? CONCLUSION_APPLIED
                                                              : CONCLUSION_SHOWN;
    int fd = invocation_json_takes_stdout(invocation) ? STDERR_FILENO : STDOUT_FILENO;
    struct terminal t = terminal_for(fd);
    (void)!write(STDERR_FILENO, "\n", 1);
    table_text(fitting, conclusion, &t);
    if (cli_show(&t, fd) && !result) result = err_set(err, -EIO, "the answer was not shown");
    struct text json = {0};
    table_json(fitting, conclusion, &json);
    result = invocation_write_json(invocation, &json, result, err);
    text_free(&json);
    return result;
}

static int fit(struct fitting *fitting, const struct invocation *invocation)
{
    struct trials *trials = &fitting->search.trials;
    struct err err;
    int result = trials_open(trials, &invocation->trials, &err);
    if (!result) announce(&trials->sandbox);
    if (!result) result = (fitting->ranges.count ? largest_find : options_find)(fitting, &err);
    if (!result || (result == -EINTR && fitting->original)) result = finish(fitting, invocation, &err);
    int status = result ? cli_fail("%s", err.message) : fitting->fits || table_best(fitting) ? 0 : EXIT_NOTHING_FITS;
    trials_close(trials);
    return status;
}

static int run(struct arguments *arguments)
{
    struct fitting fitting = {0};
    struct invocation invocation;
    int status = parse(arguments, &fitting, &invocation) ? EXIT_TROUBLE : fit(&fitting, &invocation);
    planner_free(&fitting.planner);
    vec_free(&fitting.options);
    vec_free(&fitting.ranges);
    search_free(&fitting.search);
    return status;
}

const struct command command_fit = {
    .name = "fit",
    .operands = PROGRAM_OPERANDS,
    .summary = "find the settings under which it fits, and try each",
    .about = "Measures what the program needs, and tries changes of its batch, its checkpointing, its optimizer\n"
             "and more until some fit. Each option that is shown was run, and says what it does to training.\n"
             "The program runs several times, and leaves no mark. Ctrl-C shows what was found so far.\n"
             "Exit status: 0 it fits, as it is or with an option; 2 trouble; 3 nothing fits.\n",
    .options = {own_options, machine_option_list},
    .run = run,
};
