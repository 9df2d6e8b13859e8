#include "cli/child.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/folders.h"
#include "base/text.h"
#include "base/util.h"
#include "base/value.h"
#include "cli/install.h"

int child_call(int (*function)(const void *context), const void *context)
{
    int status;
    pid_t pid = fork();
    if (pid == 0) _exit(function(context));
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid ? status : -1;
}

struct script {
    const char *command[7];
    int output;
};

static int become_script(const void *context)
{
    const struct script *script = context;
    unsetenv("CAULK_TRACE_DIR");
    if (dup2(script->output, STDOUT_FILENO) >= 0) execvp(script->command[0], (char *const *)script->command);
    dprintf(STDERR_FILENO, "caulk: cannot run %s: %s\n", script->command[0], strerror(errno));
    return 127;
}

int child_run_script(struct arena *arena, const char *script, const char *first, const char *second, struct value **out,
                     struct err *err)
{
    struct install install;
    int result = install_find(arena, &install, err);
    if (result) return result;
    const char *path = arena_printf(arena, "%s/%s", install.package, script);
    struct script run = {{install.python, "-I", "-S", path, first, second}, memfd_create("answer", 0)};
    if (run.output < 0) return err_errno(err, "cannot run %s", path);
    child_call(become_script, &run);
    struct text answer = folders_get_file(arena, arena_printf(arena, "/proc/self/fd/%d", run.output), SIZE_MAX / 2);
    close(run.output);
    *out = value_decode(arena, answer.at, answer.count);
    return 0;
}

int child_read_document(struct arena *arena, const char *kind, const char *path, struct value **out, struct err *err)
{
    struct value *answer = NULL;
    int result = child_run_script(arena, "_documents.py", kind, path, &answer, err);
    if (result) return result;
    if (!answer) return err_set(err, -EIO, "Python failed while it read %s", path);
    *out = value_get(answer, "document");
    return value_get(answer, "error") ? err_set(err, -EINVAL, "%s", value_string(answer, "error", "")) : 0;
}
