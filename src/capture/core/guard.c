#include "capture/cpython/internals.h"

#include "capture/core/guard.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>

#include "capture/core/lock.h"

static THREAD_LOCAL sigjmp_buf *escape;
static struct sigaction their_segv, their_bus;

static void restore_handlers(void)
{
    sigaction(SIGSEGV, &their_segv, NULL);
    sigaction(SIGBUS, &their_bus, NULL);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    (void)context;
    bool sent = info->si_code <= 0;
    if (escape && !sent) siglongjmp(*escape, 1);
    /* Not ours. A real fault repeats on return, and then meets the program's own handler. */
    restore_handlers();
    if (sent) raise(signal);
}

bool guard_run(void (*work)(void *), void *context)
{
    sigjmp_buf here, *outer = escape;
    sigset_t faults, their_mask;
    if (!outer) {
        /* A fault whose signal is blocked ends the process, whatever its handler. */
        sigemptyset(&faults);
        sigaddset(&faults, SIGSEGV);
        sigaddset(&faults, SIGBUS);
        pthread_sigmask(SIG_UNBLOCK, &faults, &their_mask);
        struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
        sigaction(SIGSEGV, &ours, &their_segv);
        sigaction(SIGBUS, &ours, &their_bus);
    }
    /* Some of what the work calls allocates, and a collection would run the program's finalizers and free its objects.
     */
    int was_collecting = PyGC_Disable();
    volatile bool finished = false;
    if (!sigsetjmp(here, 0)) {
        escape = &here;
        work(context);
        finished = true;
    }
    escape = outer;
    if (!finished && lock_mine_) lock_release();
    if (was_collecting) PyGC_Enable();
    if (outer) return finished;
    restore_handlers();
    if (sigismember(&their_mask, SIGSEGV) || sigismember(&their_mask, SIGBUS))
        pthread_sigmask(SIG_SETMASK, &their_mask, NULL);
    return finished;
}

void guard_give_up(void)
{
    siglongjmp(*escape, 1);
}

/* The kernel reads the new mask before it sees that the request makes no sense. */
static bool can_read_word(uintptr_t address)
{
    return address && !(syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) && errno == EFAULT);
}

bool guard_can_read(const void *start, size_t size)
{
    return can_read_word((uintptr_t)start) && can_read_word((uintptr_t)start + size - sizeof(uint64_t));
}
