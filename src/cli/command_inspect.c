/* command_inspect.c: the executable's half of `caulk.census` and `caulk.why`. */
#include <unistd.h>

#include "base/err.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/runs.h"
#include "report/report_inspection.h"

static const struct command_option own_options[] = {
    {"--json", "FILE", "also write it as JSON; - prints that in place of the text"},
    {0},
};

struct answer {
    struct terminal text;
    struct text json;
};

static void answer_once(void *context, const struct trace *trace, const struct rec_end *launcher)
{
    (void)launcher;
    struct answer *answer = context;
    if (!trace->censuses.count || answer->json.count) return;
    struct inspection inspection;
    inspection_of(&inspection, trace);
    report_inspection_text(&inspection, &answer->text);
    report_inspection_json(&inspection, &answer->json);
    inspection_free(&inspection);
}

static int run(struct arguments *arguments)
{
    const char *path = arguments->operands[0], *json_path = arguments_get(arguments, "--json");
    if (arguments->operand_count != 1) return cli_fail("inspect takes one trace");
    if (json_path && str_ends(json_path, TRACE_SUFFIX))
        return cli_fail("--json takes the file to write, which must not be a trace");
    struct answer answer = {terminal_for(STDOUT_FILENO)};
    struct err err;
    int status = runs_visit(path, answer_once, &answer, &err) ? cli_fail("%s", err.message) : 0;
    if (!status && !answer.json.count) status = cli_fail("%s has no census", path);
    if (json_path && str_is(json_path, "-")) text_cut(&answer.text.out, 0);
    if (cli_show(&answer.text, STDOUT_FILENO)) status = EXIT_TROUBLE;
    if (!status && json_path && output_write(json_path, &answer.json, &err)) status = cli_fail("%s", err.message);
    text_free(&answer.json);
    return status;
}

const struct command command_inspect = {
    .name = "inspect",
    .operands = "TRACE",
    .about = "What each name held at a trace's last census. caulk.census() and caulk.why() call this.\n",
    .options = {own_options},
    .run = run,
};
