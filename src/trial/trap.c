#include "trial/trap.h"

#include <link.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "trial/answers.h"
#include "trial/export.h"
#include "trial/trial.h"

#if defined(__x86_64__)
#define REGISTER(context, name) (context)->uc_mcontext.gregs[name]
enum { RESULT = REG_RAX };
static const int argument_registers[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
#else
#define REGISTER(context, name) (context)->uc_mcontext.regs[name]
enum { RESULT = 0 };
static const int argument_registers[] = {0, 1, 2, 3, 4, 5};
#endif

/* libc's own, under the second name that it exports. */
int libc_sigaction(int signal, const struct sigaction *action, struct sigaction *former) __asm__("__sigaction");

static void answer(int signal, siginfo_t *about, void *interrupted)
{
    (void)signal;
    if (about->si_code <= 0) return; /* sent by a process */
    ucontext_t *context = interrupted;
    struct call call = {about->si_syscall};
    for (int i = 0; i < 6; i++) call.arguments[i] = (long)REGISTER(context, argument_registers[i]);
    int saved_errno = errno;
    long result;
    if (!changes_answer(&call, &result) && !network_answer(&call, &result) && !neighbours_answer(&call, &result))
        trial_stop("`%s` made system call %ld, which caulk cannot hold back", program_invocation_short_name,
                   call.number);
    REGISTER(context, RESULT) = result == -1 ? -errno : result;
    errno = saved_errno;
}

static int has_go_note(struct dl_phdr_info *object, size_t size, void *found)
{
    (void)size;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_NOTE &&
            memmem((void *)(object->dlpi_addr + part->p_vaddr), part->p_memsz, "\4\0\0\0Go\0", 8))
            *(bool *)found = true;
    return 1; /* the executable comes first */
}

/* Go reads files without libc, and runs on stacks that are too small for the handler. It is left to die of a trap. */
static bool is_go(void)
{
    bool found = false;
    dl_iterate_phdr(has_go_note, &found);
    return found;
}

/* The filter ignores any other change of this handler. libc's sigaction cannot give the pass, and only libc knows the
 * code that returns from a handler. So the action is set on a harmless signal, and copied from there. */
void trap_install(void)
{
    static bool is_done;
    if (is_done || !trial_get()) return;
    is_done = true;
    if (is_go()) return;
    uint64_t former[4], action[4], only = UINT64_C(1) << (SIGSYS - 1);
    KERNEL(SYS_rt_sigaction, SIGURG, NULL, former, sizeof only);
    libc_sigaction(SIGURG, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO | SA_NODEFER}, NULL);
    KERNEL(SYS_rt_sigaction, SIGURG, former, action, sizeof only);
    KERNEL(SYS_rt_sigaction, SIGSYS, action, NULL, sizeof only);
    KERNEL(SYS_rt_sigprocmask, SIG_UNBLOCK, &only, NULL, sizeof only);
}

__attribute__((constructor)) static void install_at_start(void)
{
    trap_install();
}

/* The kernel kills a thread that has the signal blocked when it traps. */
static const sigset_t *without_trap(const sigset_t *signals, sigset_t *copy)
{
    if (!signals) return NULL;
    *copy = *signals;
    sigdelset(copy, SIGSYS);
    return copy;
}

/* These two run between vfork and exec, where a symbol cannot be looked up. Signals 32 and 33 are libc's own. */
REPLACE(int, sigprocmask, int how, const sigset_t *signals, sigset_t *former)
{
    uint64_t wanted = signals ? signals->__val[0] & ~(UINT64_C(1) << (SIGSYS - 1) | UINT64_C(3) << 31) : 0;
    return (int)KERNEL(SYS_rt_sigprocmask, how, signals ? &wanted : NULL, former, sizeof wanted);
}

REPLACE(int, pthread_sigmask, int how, const sigset_t *signals, sigset_t *former)
{
    return replaced_sigprocmask(how, signals, former) ? errno : 0;
}

REPLACE(int, sigsuspend, const sigset_t *signals)
{
    return NEXT(sigsuspend)(without_trap(signals, &(sigset_t){0}));
}

REPLACE(int, sigaction, int signal, const struct sigaction *action, struct sigaction *former)
{
    if (!action || signal == SIGSYS) return libc_sigaction(signal, NULL, former);
    struct sigaction allowed = *action;
    without_trap(&action->sa_mask, &allowed.sa_mask);
    return libc_sigaction(signal, &allowed, former);
}
