#include <stdio.h>

#include "base/util.h"
#include "cli/cli.h"

static const char help[] =
    "caulk runs a PyTorch program and says whether its memory grows, which line keeps it, and why.\n"
    "\n"
    "usage: caulk COMMAND [ARGUMENTS]\n"
    "\n"
    "  run SCRIPT [ARGS]   watch a program, and report when it ends\n"
    "  report [TRACE]      the report again, for the latest run or the one given\n"
    "  fix SCRIPT [ARGS]   write the patch, run it, and show it with its proof\n"
    "  diff BEFORE AFTER   what changed between two runs\n"
    "  top [TRACE]         a live view of a running program\n"
    "  export [TRACE]      a run for Perfetto, PyTorch's memory viewer or a spreadsheet\n"
    "  explain [CAUSE]     how a cause keeps memory, and its usual fixes\n"
    "  cards               the GPUs that can be simulated\n"
    "  schema [NAME]       the JSON Schema of a report\n"
    "  completion SHELL    a script that completes these commands in bash, zsh or fish\n"
    "\n"
    "`caulk COMMAND --help` lists a command's options, and `caulk --version` prints the version.\n";

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(char **args);
    } commands[] = {
        {"run", command_run},         {"report", command_report},
        {"diff", command_diff},       {"fix", command_fix},
        {"top", command_top},         {"export", command_export},
        {"inspect", command_inspect}, {"explain", command_explain},
        {"schema", command_schema},   {"completion", command_completion},
        {"cards", command_cards},
    };

    if (argc < 2) {
        fputs(help, stderr);
        return EXIT_TROUBLE;
    }
    if (cli_is_help(argv[1]) || str_is(argv[1], "help")) return cli_print(help);
    if (str_is(argv[1], "--version")) return cli_print("caulk " CAULK_VERSION "\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (str_is(argv[1], commands[i].name)) return commands[i].run(argv + 2);
    if (str_ends(argv[1], ".py"))
        return cli_fail("unknown command '%s'; to watch it, use `caulk run %s`", argv[1], argv[1]);
    return cli_fail("unknown command '%s'; `caulk --help` lists them", argv[1]);
}
