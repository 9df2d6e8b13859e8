#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"

static const char bash[] = {
#include "caulk.bash.inc"
};

static const char zsh[] = {
#include "caulk.zsh.inc"
};

static const char fish[] = {
#include "caulk.fish.inc"
};

static int run(struct arguments *arguments)
{
    char **operands = arguments->operands;
    if (!operands[0] || operands[1]) return cli_fail("completion takes one shell: bash, zsh or fish");
    const char *shell = str_after_last(operands[0], '/');
    const char *script = str_is(shell, "bash")   ? bash
                         : str_is(shell, "zsh")  ? zsh
                         : str_is(shell, "fish") ? fish
                                                 : NULL;
    return script ? cli_print(script) : cli_fail("completion takes bash, zsh or fish, not '%s'", operands[0]);
}

const struct command command_completion = {
    .name = "completion",
    .operands = "bash|zsh|fish",
    .summary = "a script that completes these commands in that shell",
    .about = "Prints the script that completes caulk's commands and options in that shell. To use it:\n"
             "\n"
             "  in ~/.bashrc                      eval \"$(caulk completion bash)\"\n"
             "  in ~/.zshrc, after compinit       eval \"$(caulk completion zsh)\"\n"
             "  in ~/.config/fish/config.fish     caulk completion fish | source\n",
    .run = run,
};
