#include "cli/program.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/cgroup.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"

int program_parse(char **args, const char *command, struct program *out)
{
    out->is_command = *args && str_is(*args, "--");
    out->words = args += out->is_command;
    if (!*args) return cli_fail("nothing to run; use `caulk %s SCRIPT [ARGS]`", command);
    if (out->is_command) return 0;
    if (**args == '-') return args[1] ? 0 : cli_fail("%s needs an argument", *args);
    if (str_ends(*args, ".ipynb"))
        return cli_fail(
            "%s is a notebook; convert it with `jupyter nbconvert --to script`, or use `%%load_ext caulk` in it",
            *args);
    if (!access(*args, R_OK)) return 0;
    if (errno == ENOENT && !strchr(*args, '.') && !strchr(*args, '/'))
        return cli_fail("there is no script named %s; to run a command, use `caulk %s -- %s ...`", *args, command,
                        *args);
    return cli_fail("cannot open %s: %s", *args, strerror(errno));
}

int program_parse_steps(const char *text, uint64_t *steps)
{
    if (!text) return 0;
    *steps = strspn(text, "0123456789") == strlen(text) ? strtoull(text, NULL, 10) : 0;
    return *steps ? 0 : cli_fail("--steps takes a whole number above 0, not '%s'", text);
}

char **program_command_line(struct arena *arena, const struct program *program, const struct install *install)
{
    if (program->is_command) return program->words;
    size_t count = 0;
    while (program->words[count]) count++;
    char **command = (char **)arena_alloc(arena, count + 2, sizeof *command);
    command[0] = arena_printf(arena, "%s", install->python);
    memcpy((void *)(command + 1), (void *)program->words, count * sizeof *command);
    return command;
}

const char *program_quoted(struct arena *arena, const struct program *program)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
    if (!program->is_command && str_is(program->words[0], "-c")) return NULL;
    struct text text = {0};
    text_put(&text, program->is_command ? "--" : "");
    for (char **word = program->words; *word; word++) {
        const char *quote = **word && !(*word)[strspn(*word, plain)] ? "" : "'";
        text_printf(&text, "%s%s", text.count ? " " : "", quote);
        for (const char *at = *word; *at; at++) text_printf(&text, *at == '\'' ? "%c\\''" : "%c", *at);
        text_put(&text, quote);
    }
    return secrets_without(arena, arena_take(arena, &text), secrets_hide);
}

void program_set_environment(struct arena *arena, const struct install *install, const char *folder, int launcher)
{
    const char *path = getenv("PYTHONPATH");
    setenv("PYTHONPATH",
           path && path[0] ? arena_printf(arena, "%s:%s", install->boot_folder, path) : install->boot_folder, 1);
    setenv("CAULK_TRACE_DIR", folder, 1);
    setenv("CAULK_LAUNCHER", arena_printf(arena, "%d", launcher), 1);
}

struct rec_end program_ending(int status, uint64_t kills_before)
{
    struct rec_end end = {.how = WIFSIGNALED(status) ? ENDED_SIGNAL : ENDED_EXIT,
                          .status = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status)};
    struct rusage usage;
    if (!getrusage(RUSAGE_CHILDREN, &usage)) end.peak_resident = (uint64_t)usage.ru_maxrss * 1024;
    /* A shell that wraps the program passes its death on as 128 plus the signal. */
    bool was_killed = end.status == (end.how == ENDED_SIGNAL ? SIGKILL : 128 + SIGKILL);
    if (was_killed && cgroup_kill_count() > kills_before) end.how = ENDED_OUT_OF_MEMORY;
    return end;
}
