#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"

static const char report_schema[] = {
#include "report.schema.json.inc"
};

static const char diff_schema[] = {
#include "diff.schema.json.inc"
};

static int run(struct arguments *arguments)
{
    char **operands = arguments->operands;
    const char *name = operands[0] ? operands[0] : "report";
    if (operands[0] && operands[1]) return cli_fail("schema takes one name at a time");
    if (str_is(name, "report")) return cli_print(report_schema);
    return str_is(name, "diff") ? cli_print(diff_schema) : cli_fail("schema takes report or diff, not '%s'", name);
}

const struct command command_schema = {
    .name = "schema",
    .operands = "[report|diff]",
    .summary = "the JSON Schema of a report",
    .about = "Prints the JSON Schema of what --json writes: for `run` and `report`, or for `diff`.\n",
    .run = run,
};
