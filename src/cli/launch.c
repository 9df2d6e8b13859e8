#include "cli/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/descendants.h"
#include "trace/survey.h"

static const int relayed[] = {SIGINT,  SIGTERM, SIGHUP, SIGQUIT, SIGUSR1,   SIGUSR2,
                              SIGALRM, SIGXCPU, SIGURG, SIGPWR,  SIGVTALRM, SIGIO};

/* Nothing in a signal says whether it was sent to a whole group. A sleeping process in the same group can be asked. */
struct listener {
    pid_t pid;
    int socket;
};

static _Noreturn void answer_for_group(int socket)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != socket) close(fd);
    for (int signal; read(socket, &signal, sizeof signal) == sizeof signal;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, signal);
        bool got_it = sigtimedwait(&one, NULL, &(struct timespec){0, 50000000}) == signal;
        if (write(socket, &got_it, sizeof got_it) < 0) break;
    }
    _exit(0);
}

static struct listener start_listener(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return (struct listener){-1, -1};
    /* The child has its name from its first moment. */
    prctl(PR_SET_NAME, SURVEY_HELPER_NAME);
    pid_t pid = fork();
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0) answer_for_group(ends[1]);
    prctl(PR_SET_NAME, "caulk");
    return (struct listener){pid, ends[0]};
}

static bool group_got(const struct listener *listener, int signal)
{
    bool got_it = false;
    return send(listener->socket, &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
           read(listener->socket, &got_it, sizeof got_it) > 0 && got_it;
}

static int spawn(char *const *command, const sigset_t *mask, const struct sigaction *on_child,
                 const struct launch_watcher *watcher, pid_t *pid, struct err *err)
{
    int ends[2], failure = 0;
    if (pipe2(ends, O_CLOEXEC)) return err_errno(err, "cannot start %s", command[0]);
    *pid = fork();
    if (*pid == 0) {
        sigaction(SIGCHLD, on_child, NULL);
        sigprocmask(SIG_SETMASK, mask, NULL);
        if (watcher->enter) watcher->enter(watcher->context);
        execvp(command[0], command);
        failure = errno;
        _exit(write(ends[1], &failure, sizeof failure) < 0 ? 126 : 127);
    }
    if (*pid < 0) failure = errno;
    close(ends[1]);
    if (*pid > 0 && TEMP_FAILURE_RETRY(read(ends[0], &failure, sizeof failure)) > 0) waitpid(*pid, NULL, 0);
    close(ends[0]);
    errno = failure;
    return failure ? err_errno(err, "cannot run %s", command[0]) : 0;
}

/* Also reaps the orphans that have come to caulk. */
static bool has_ended(pid_t program, int *status)
{
    pid_t ended;
    while ((ended = waitpid(-1, status, WNOHANG)) > 0)
        if (ended == program) return true;
    return ended < 0;
}

int launch_and_wait(char *const *command, struct launch_watcher *watcher, int *status, struct err *err)
{
    sigset_t awaited, before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(relayed); i++) sigaddset(&awaited, relayed[i]);
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++) sigaddset(&awaited, signal);
    /* They stay blocked, so that a second Ctrl-C does not cut the report short. */
    sigprocmask(SIG_BLOCK, &awaited, &before);
    struct sigaction on_child;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);

    /* A process that leaves its parent, as a daemon does, is still the job's. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pid = -1;
    int result = spawn(command, &before, &on_child, watcher, &pid, err);
    if (result) return result;
    struct listener listener = start_listener();
    while (!has_ended(pid, status)) {
        long nanoseconds = (long)(watcher->seconds * 1e9);
        int signal =
            sigtimedwait(&awaited, NULL, &(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000});
        if (signal > 0 && signal != SIGCHLD && !group_got(&listener, signal)) kill(pid, signal);
        if (!watcher->look(watcher)) continue;
        descendants_end();
        *status = 0;
        break;
    }
    close(listener.socket);
    if (listener.pid > 0) waitpid(listener.pid, NULL, 0);
    return 0;
}

void launch_end_like(int status)
{
    if (!WIFSIGNALED(status)) exit(WEXITSTATUS(status));
    /* A core file of caulk's would overwrite the program's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    exit(128 + WTERMSIG(status));
}
