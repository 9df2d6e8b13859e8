#include <unistd.h>

#include "cli/cli.h"
#include "report/report.h"

static const char help[] = "usage: caulk explain [CAUSE]\n"
                           "\n"
                           "Shows how a cause keeps memory, a small example, and its usual fixes.\n"
                           "Without a cause, lists them all.\n";

int command_explain(char **args)
{
    if (cli_is_help(args[0])) return cli_print(help);
    if (args[0] && args[1]) return cli_fail("explain takes one cause at a time");
    struct terminal t = terminal_for(STDOUT_FILENO);
    if (!args[0])
        report_list_causes(&t);
    else if (!report_explain(args[0], &t))
        return cli_fail("there is no cause named '%s'; `caulk explain` lists them", args[0]);
    return cli_show(&t, STDOUT_FILENO);
}
