#include "base/util.h"
#include "cli/cli.h"

static const char help[] = "usage: caulk schema [report|diff]\n"
                           "\n"
                           "Prints the JSON Schema of what --json writes: for `run` and `report`, or for `diff`.\n";

static const char report_schema[] = {
#include "report.schema.json.inc"
};

static const char diff_schema[] = {
#include "diff.schema.json.inc"
};

int command_schema(char **args)
{
    if (cli_is_help(args[0])) return cli_print(help);
    const char *name = args[0] ? args[0] : "report";
    if (args[0] && args[1]) return cli_fail("schema takes one name at a time");
    if (str_is(name, "report")) return cli_print(report_schema);
    return str_is(name, "diff") ? cli_print(diff_schema) : cli_fail("schema takes report or diff, not '%s'", name);
}
