#include "cli/isolation/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/isolation_settings.h"
#include "base/err.h"
#include "base/util.h"

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "caulk knows the system calls of x86-64 and AArch64 only"
#endif

/* clang-format off */
static const uint32_t guarded[] = {
    SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_linkat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_truncate,
    SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
#ifdef SYS_open
    SYS_creat, SYS_mkdir, SYS_mknod, SYS_symlink, SYS_link, SYS_unlink, SYS_rmdir, SYS_rename,
    SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
#endif
    SYS_bind, SYS_connect, SYS_sendmsg, SYS_sendmmsg, SYS_kill, SYS_rt_sigqueueinfo,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    /* These have no harmless form, so they stop the trial. */
    SYS_mq_open, SYS_mq_unlink, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_setns, SYS_open_by_handle_at,
    SYS_swapon, SYS_swapoff, SYS_acct, SYS_reboot, SYS_sethostname, SYS_setdomainname, SYS_settimeofday,
    SYS_clock_settime, SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_ptrace,
};
/* clang-format on */

/* Calls from 424 on have the same numbers everywhere, and old headers lack them. Those that are not known to be
 * harmless, such as io_uring's and openat2, fail as on an older kernel, and their callers take the older way. */
enum { FIRST_NEW_CALL = 424 };
enum { PIDFD_OPEN = 434, CLONE3, CLOSE_RANGE, PIDFD_GETFD = 438, FACCESSAT2, EPOLL_PWAIT2 = 441, FUTEX_WAITV = 449 };
static const uint32_t new_and_harmless[] = {PIDFD_OPEN, CLONE3,       CLOSE_RANGE, PIDFD_GETFD,
                                            FACCESSAT2, EPOLL_PWAIT2, FUTEX_WAITV};

/* They set the attributes of chattr, through a descriptor that can only read. */
static const uint32_t guarded_requests[] = {_IOW('f', 2, long), _IOW('X', 32, char[28])};

enum { MAX_INSTRUCTIONS = 250, SPECULATION_AS_BEFORE = 1 << 2 };
/* Where a jump goes: on, over the next instruction, or to one of the endings. */
enum target { ON, OVER, ALLOW = 250, CHECK, TRAP, ABSENT, KEEP_HANDLER, TARGETS };

struct program {
    struct sock_filter code[MAX_INSTRUCTIONS];
    unsigned short count;
    unsigned short endings[TARGETS - ALLOW];
};

#define NUMBER offsetof(struct seccomp_data, nr)
#define LOW(argument) (offsetof(struct seccomp_data, args) + 8 * (argument))
#define HIGH(argument) (LOW(argument) + 4)

static void put(struct program *p, uint16_t code, uint32_t value)
{
    p->code[p->count++] = (struct sock_filter){code, 0, 0, value};
}

static void load(struct program *p, uint32_t field)
{
    put(p, BPF_LD | BPF_W | BPF_ABS, field);
}

static void jump(struct program *p, uint16_t test, uint32_t value, uint8_t if_so, uint8_t if_not)
{
    p->code[p->count++] = (struct sock_filter){BPF_JMP | test, if_so, if_not, value};
}

/* Begins the `length` instructions that decide one call by its arguments. */
static void for_call(struct program *p, uint32_t number, uint8_t length)
{
    jump(p, BPF_JEQ, number, ON, length);
}

static void guard_open(struct program *p, uint32_t number, int flags)
{
    for_call(p, number, 2);
    load(p, LOW(flags));
    jump(p, BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, CHECK, ALLOW);
}

/* Goes on to the ending unless the argument is NULL. */
static void unless_null(struct program *p, int argument, enum target ending)
{
    load(p, LOW(argument));
    jump(p, BPF_JEQ, 0, ON, ending);
    load(p, HIGH(argument));
    jump(p, BPF_JEQ, 0, ALLOW, ending);
}

static void put_rules(struct program *p)
{
    load(p, offsetof(struct seccomp_data, arch));
    jump(p, BPF_JEQ, ARCHITECTURE, OVER, ON);
    put(p, BPF_RET, SECCOMP_RET_KILL);
    load(p, NUMBER);
    guard_open(p, SYS_openat, 2);
#ifdef SYS_open
    guard_open(p, SYS_open, 1);
#endif
    for_call(p, SYS_sendto, 4);
    unless_null(p, 4, TRAP);
    for_call(p, SYS_socket, 3);
    load(p, LOW(0));
    jump(p, BPF_JEQ, AF_UNIX, ALLOW, ON);
    jump(p, BPF_JEQ, AF_NETLINK, ALLOW, CHECK);
    for_call(p, SYS_ioctl, 3);
    load(p, LOW(1));
    jump(p, BPF_JEQ, guarded_requests[0], CHECK, ON);
    jump(p, BPF_JEQ, guarded_requests[1], CHECK, ALLOW);
    for_call(p, SYS_rt_sigaction, 6);
    load(p, LOW(0));
    jump(p, BPF_JEQ, SIGSYS, ON, ALLOW);
    unless_null(p, 1, KEEP_HANDLER);
    for (size_t i = 0; i < COUNT_OF(guarded); i++) jump(p, BPF_JEQ, guarded[i], CHECK, ON);
    for (size_t i = 0; i < COUNT_OF(new_and_harmless); i++) jump(p, BPF_JEQ, new_and_harmless[i], ALLOW, ON);
    jump(p, BPF_JGE, FIRST_NEW_CALL, ABSENT, ALLOW);
}

static void begin_ending(struct program *p, enum target ending)
{
    p->endings[ending - ALLOW] = p->count;
}

static void put_endings(struct program *p)
{
    /* With a handler of its own, a process would run on past a call that was never made. It is told that all is well.
     */
    begin_ending(p, KEEP_HANDLER);
    load(p, HIGH(5));
    jump(p, BPF_JEQ, ISOLATION_PASS, CHECK, ON);
    put(p, BPF_RET, SECCOMP_RET_ERRNO);

    begin_ending(p, CHECK);
    load(p, HIGH(5));
    jump(p, BPF_JEQ, ISOLATION_PASS, ON, TRAP);
    load(p, NUMBER);
    for (int argument = 0; argument < 2; argument++) {
        put(p, BPF_MISC | BPF_TAX, 0);
        load(p, LOW(argument));
        put(p, BPF_ALU | BPF_ADD | BPF_X, 0);
    }
    put(p, BPF_MISC | BPF_TAX, 0);
    load(p, LOW(5));
    jump(p, BPF_JEQ | BPF_X, 0, ALLOW, TRAP);

    begin_ending(p, ALLOW);
    put(p, BPF_RET, SECCOMP_RET_ALLOW);
    begin_ending(p, TRAP);
    put(p, BPF_RET, SECCOMP_RET_TRAP);
    begin_ending(p, ABSENT);
    put(p, BPF_RET, SECCOMP_RET_ERRNO | ENOSYS);
}

static uint8_t distance(const struct program *p, size_t from, uint8_t target)
{
    return target < ALLOW ? target : (uint8_t)(p->endings[target - ALLOW] - from - 1);
}

int filter_check(struct err *err)
{
    /* A kernel that has filters gets as far as reading this one. */
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) && errno == EFAULT) return 0;
    return err_errno(err, "the program was not run, since its writes and connections could not be held back: "
                          "this system allows no seccomp filter");
}

bool filter_install(void)
{
    struct program p = {0};
    put_rules(&p);
    put_endings(&p);
    for (size_t i = 0; i < p.count; i++) {
        p.code[i].jt = distance(&p, i, p.code[i].jt);
        p.code[i].jf = distance(&p, i, p.code[i].jf);
    }
    struct sock_fprog filter = {p.count, p.code};
    /* Without the flag, which old kernels lack, some kernels slow a filtered process with guards against Spectre. */
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           (!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SPECULATION_AS_BEFORE, &filter) ||
            !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}
