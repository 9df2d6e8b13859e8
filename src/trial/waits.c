/* waits.c: stops the trial when the kernel's filter has ended a child, which its parent might take for a plain failure.
 * Only a process without this library dies so. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/util.h"
#include "trial/export.h"
#include "trial/trial.h"

static bool is_trapped(int status)
{
    return status != -1 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS && trial_get();
}

/* Waits as asked, but leaves the child where it is, since its name goes with it. */
static int look_first(idtype_t kind, id_t id, siginfo_t *child, int options)
{
    child->si_pid = 0;
    if (KERNEL(SYS_waitid, kind, id, child, options | WNOWAIT)) return -1;
    if (!child->si_pid || child->si_code == CLD_EXITED || child->si_status != SIGSYS || !trial_get()) return 0;
    char path[32], name[32];
    snprintf(path, sizeof path, "/proc/%d/comm", child->si_pid);
    trial_peek(path, name, sizeof name);
    trial_stop("`%.*s` " ISOLATION_UNGUARDED, (int)strcspn(name, "\n"), name);
}

REPLACE(int, waitid, idtype_t kind, id_t id, siginfo_t *out, int options)
{
    siginfo_t child;
    return look_first(kind, id, &child, options) ? -1 : (int)KERNEL(SYS_waitid, kind, id, out, options);
}

REPLACE(pid_t, wait4, pid_t pid, int *status, int options, struct rusage *usage)
{
    idtype_t kind = pid > 0 ? P_PID : pid == -1 ? P_ALL : P_PGID;
    id_t id = (id_t)(pid > 0 ? pid : pid ? -pid : KERNEL(SYS_getpgid, 0));
    for (siginfo_t child;;) {
        if (look_first(kind, id, &child, options | WEXITED)) return -1;
        /* Another thread may take the child first. */
        pid_t taken = child.si_pid ? (pid_t)KERNEL(SYS_wait4, child.si_pid, status, options | WNOHANG, usage) : 0;
        if (taken > 0 || !child.si_pid) return taken;
        if (taken < 0 && errno != ECHILD) return -1;
    }
}

REPLACE(pid_t, waitpid, pid_t pid, int *status, int options)
{
    return replaced_wait4(pid, status, options, NULL);
}

REPLACE(pid_t, wait3, int *status, int options, struct rusage *usage)
{
    return replaced_wait4(-1, status, options, usage);
}

REPLACE(pid_t, wait, int *status)
{
    return replaced_wait4(-1, status, 0, NULL);
}

REPLACE(int, system, const char *command)
{
    int status = NEXT(system)(command);
    if (command && is_trapped(status)) trial_stop("`%.200s` " ISOLATION_UNGUARDED, command);
    return status;
}

REPLACE(int, pclose, FILE *stream)
{
    int status = NEXT(pclose)(stream);
    if (is_trapped(status)) trial_stop("a command that `%s` ran " ISOLATION_UNGUARDED, program_invocation_short_name);
    return status;
}
