#include <unistd.h>

#include "cli/cli.h"
#include "cli/command.h"
#include "report/report.h"

static int run(struct arguments *arguments)
{
    char **operands = arguments->operands;
    if (operands[0] && operands[1]) return cli_fail("explain takes one cause at a time");
    struct terminal t = terminal_for(STDOUT_FILENO);
    if (!operands[0])
        report_list_causes(&t);
    else if (!report_explain(operands[0], &t))
        return cli_fail("there is no cause named '%s'; `caulk explain` lists them", operands[0]);
    return cli_show(&t, STDOUT_FILENO);
}

const struct command command_explain = {
    .name = "explain",
    .operands = "[CAUSE]",
    .summary = "how a cause keeps memory, and its usual fixes",
    .about = "Shows how a cause keeps memory, a small example, and its usual fixes.\n"
             "Without a cause, lists them all.\n",
    .run = run,
};
