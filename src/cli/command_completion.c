#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/completion/complete.h"

static const char help[] = "usage: caulk completion bash|zsh|fish\n"
                           "\n"
                           "Prints the script that completes caulk's commands and options in that shell. To use it:\n"
                           "\n"
                           "  in ~/.bashrc                      eval \"$(caulk completion bash)\"\n"
                           "  in ~/.zshrc, after compinit       eval \"$(caulk completion zsh)\"\n"
                           "  in ~/.config/fish/config.fish     caulk completion fish | source\n";

static const char bash[] = {
#include "caulk.bash.inc"
};

static const char zsh[] = {
#include "caulk.zsh.inc"
};

static const char fish[] = {
#include "caulk.fish.inc"
};

int command_completion(char **args)
{
    if (cli_is_help(args[0])) return cli_print(help);
    /* What the scripts call back. */
    if (args[0] && str_is(args[0], "--words")) {
        struct text candidates = {0};
        complete(args + 1, &candidates);
        int status = cli_print(text_str(&candidates));
        text_free(&candidates);
        return status;
    }
    if (!args[0] || args[1]) return cli_fail("completion takes one shell: bash, zsh or fish");
    const char *shell = str_after_last(args[0], '/');
    const char *script = str_is(shell, "bash")   ? bash
                         : str_is(shell, "zsh")  ? zsh
                         : str_is(shell, "fish") ? fish
                                                 : NULL;
    return script ? cli_print(script) : cli_fail("completion takes bash, zsh or fish, not '%s'", args[0]);
}
