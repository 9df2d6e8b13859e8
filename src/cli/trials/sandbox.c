#include "cli/trials/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/err.h"
#include "base/folders.h"
#include "base/seconds.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/descendants.h"
#include "cli/launch.h"

/* The patch writer needs a few seconds. */
enum { USUAL_TOOL_SECONDS = 120 };
#define TOOL_SECONDS_VARIABLE "CAULK_PATCH_SECONDS"

static sigset_t awaited_signals(void)
{
    static const int awaited[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    return cli_signals_not_ignored(awaited, COUNT_OF(awaited));
}

const char *sandbox_path(struct sandbox *sandbox, const char *name)
{
    return arena_printf(&sandbox->arena, "%s/%s", sandbox->trial, name);
}

static int read_tool_seconds(double *seconds, struct err *err)
{
    const char *text = getenv(TOOL_SECONDS_VARIABLE);
    *seconds = USUAL_TOOL_SECONDS;
    if (!text || !text[0]) return 0;
    char *end;
    *seconds = strtod(text, &end);
    return !*end && *seconds > 0
               ? 0
               : err_set(err, -EINVAL, TOOL_SECONDS_VARIABLE " takes a number of seconds above 0, not '%s'", text);
}

int sandbox_open(struct sandbox *out, const struct machine *machine, bool allows_network, struct err *err)
{
    *out = (struct sandbox){.machine = *machine, .allows_network = allows_network};
    struct arena *arena = &out->arena;
    signal(SIGCHLD, SIG_DFL);
    sigset_t awaited = awaited_signals();
    sigprocmask(SIG_BLOCK, &awaited, &out->old_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int result = read_tool_seconds(&out->tool_seconds, err);
    if (!result) result = install_find(arena, &out->install, err);
    if (result) return result;
    char path[PATH_MAX];
    if (!getcwd(path, sizeof path)) return err_errno(err, "cannot find the current folder");
    out->folder = arena_printf(arena, "%s", path);

    result = isolation_make_scratch(arena, &out->scratch, err);
    if (!result) out->trial = arena_printf(arena, "%s/trial", out->scratch);
    return result;
}

void sandbox_close(struct sandbox *sandbox)
{
    isolation_close(&sandbox->isolation);
    if (sandbox->scratch) folders_remove(sandbox->scratch);
    arena_free(&sandbox->arena);
    if (sandbox->interruption) launch_end_like(sandbox->interruption);
    sigprocmask(SIG_SETMASK, &sandbox->old_mask, NULL);
}

const char *sandbox_scratch_path(struct sandbox *sandbox, const char *name)
{
    return arena_printf(&sandbox->arena, "%s/%s", sandbox->scratch, name);
}

int sandbox_reset(struct sandbox *sandbox, struct err *err)
{
    static const char *const folders[] = {"", "traces", "results", "tmp", "card"};
    isolation_close(&sandbox->isolation);
    folders_remove(sandbox->trial);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdir(sandbox_path(sandbox, folders[i]), 0700)) return err_errno(err, "cannot write to %s", sandbox->trial);
    struct isolation_options options = {sandbox->trial, {sandbox->scratch}, sandbox->allows_network};
    return isolation_open(&sandbox->isolation, &sandbox->install, &options, err);
}

static void redirect(int descriptor, const char *path, int flags)
{
    int opened = open(path, flags, 0600);
    if (opened < 0 || dup2(opened, descriptor) < 0) _exit(126);
    if (opened != descriptor) close(opened);
}

/* Forks. The child has its own session, and writes into the folder. */
static pid_t start_child(struct sandbox *sandbox, const char *folder)
{
    pid_t pid = fork();
    if (pid) return pid;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigprocmask(SIG_SETMASK, &sandbox->old_mask, NULL);
    /* A file can be read again by each trial, and must not be written. A pipe or a keyboard cannot be read again. */
    struct stat input;
    bool is_file = !fstat(STDIN_FILENO, &input) && S_ISREG(input.st_mode);
    if (!is_file || fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE || lseek(STDIN_FILENO, 0, SEEK_SET))
        redirect(STDIN_FILENO, is_file ? "/proc/self/fd/0" : "/dev/null", O_RDONLY);
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND;
    redirect(STDOUT_FILENO, arena_printf(&sandbox->arena, "%s/stdout", folder), flags);
    redirect(STDERR_FILENO, arena_printf(&sandbox->arena, "%s/stderr", folder), flags);
    return 0;
}

static _Noreturn void become(char *const *command)
{
    execvp(command[0], command);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], strerror(errno));
    _exit(127);
}

static double children_processor_seconds(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static int await(struct sandbox *sandbox, pid_t pid, sandbox_watcher *watcher, void *context,
                 struct sandbox_outcome *out, struct err *err)
{
    if (pid < 0) return err_errno(err, "cannot start a process");
    *out = (struct sandbox_outcome){0};
    sigset_t awaited = awaited_signals();
    double start = seconds_on(CLOCK_MONOTONIC), processor = children_processor_seconds();
    uint64_t kills_before = cgroup_kill_count();
    int status = 0;
    while (isolation_wait(&sandbox->isolation, pid, &status, WNOHANG) == 0) {
        if (!out->was_cut) out->was_cut = watcher(context, seconds_on(CLOCK_MONOTONIC) - start);
        if (out->was_cut || sandbox->interruption) kill(pid, SIGKILL);
        int signal = sigtimedwait(&awaited, NULL, &(struct timespec){0, 200000000});
        if (signal > 0 && signal != SIGCHLD) sandbox->interruption = signal;
    }
    while (isolation_wait(&sandbox->isolation, -1, NULL, WNOHANG) > 0) continue;
    descendants_end();
    out->end = program_ending(status, kills_before);
    out->seconds = seconds_on(CLOCK_MONOTONIC) - start;
    out->processor_seconds = children_processor_seconds() - processor;
    return sandbox->interruption ? err_set(err, -EINTR, "interrupted; no file was changed") : 0;
}

static void set_environment(struct sandbox *sandbox, const struct sandbox_command *command)
{
    struct arena *arena = &sandbox->arena;
    /* First, so that none of them can undo what holds the trial back. */
    for (const char *const *variable = command->environment; variable && *variable; variable++)
        putenv(arena_printf(arena, "%s", *variable));
    program_set_environment(arena, &sandbox->install, sandbox_path(sandbox, "traces"), getppid());
    setenv("CAULK_TRIAL", sandbox->trial, 1);
    setenv("CAULK_TRIAL_OUTPUTS", command->records_outputs ? "1" : "0", 1);
    setenv("TMPDIR", sandbox_path(sandbox, "tmp"), 1);
    setenv("PYTHONUNBUFFERED", "1", 1);
    setenv("PYTHONHASHSEED", "0", 0);
    /* Every trial would compile its kernels anew. */
    setenv("TORCHINDUCTOR_CACHE_DIR", sandbox_scratch_path(sandbox, "inductor"), 1);
    setenv("TRITON_CACHE_DIR", sandbox_scratch_path(sandbox, "triton"), 1);
}

int sandbox_run(struct sandbox *sandbox, const struct sandbox_command *command, sandbox_watcher *watcher, void *context,
                struct sandbox_outcome *out, struct err *err)
{
    bool is_simulated = sandbox->machine.card_option;
    struct machine_run card = {sandbox_path(sandbox, "card"), sandbox_path(sandbox, "card/notes"),
                               sandbox->is_unlimited, sandbox->withheld};
    int result = is_simulated ? machine_prepare(&sandbox->arena, &sandbox->install, &card, err) : 0;
    if (result) return result;
    pid_t pid = start_child(sandbox, sandbox->trial);
    if (!pid) {
        set_environment(sandbox, command);
        if (is_simulated) machine_enter(&sandbox->arena, &sandbox->machine, &card);
        isolation_enter(&sandbox->isolation);
        become(program_command_line(&sandbox->arena, command->program, &sandbox->install));
    }
    result = await(sandbox, pid, watcher, context, out, err);
    if (!result) result = machine_check_refusal(&sandbox->arena, &card, err);
    return result ? result : isolation_check(&sandbox->isolation, err);
}

static bool is_overdue(void *limit, double seconds)
{
    return seconds > *(const double *)limit;
}

int sandbox_run_tool(struct sandbox *sandbox, const char *module, struct err *err)
{
    struct arena *arena = &sandbox->arena;
    pid_t pid = start_child(sandbox, sandbox->scratch);
    if (!pid) {
        /* No file of the user's may pass for a module that the tool imports. */
        unsetenv("CAULK_TRACE_DIR");
        setenv("PYTHONPATH", arena_printf(arena, "%s/..", sandbox->install.package), 1);
        if (chdir(sandbox->scratch)) _exit(126);
        become((char *[]){(char *)sandbox->install.python, "-m", (char *)module, NULL});
    }
    struct sandbox_outcome outcome = {0};
    int result = await(sandbox, pid, is_overdue, &sandbox->tool_seconds, &outcome, err);
    if (result || (outcome.end.how == ENDED_EXIT && !outcome.end.status)) return result;
    if (outcome.was_cut)
        return err_set(err, -EIO, "%s gave no answer within %g s; set " TOOL_SECONDS_VARIABLE " to wait longer", module,
                       sandbox->tool_seconds);
    if (outcome.end.how != ENDED_EXIT)
        return err_set(err, -EIO, "%s was ended by a signal: %s", module,
                       outcome.end.how == ENDED_SIGNAL ? strsignal((int)outcome.end.status) : "out of memory");
    struct text errors = folders_get_file(arena, sandbox_scratch_path(sandbox, "stderr"), MB);
    while (errors.count && errors.at[errors.count - 1] == '\n') errors.at[--errors.count] = '\0';
    return err_set(err, -EIO, "%s", str_after_last(errors.at, '\n'));
}
