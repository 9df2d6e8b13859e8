#include "cli/attach/refusal.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/proc.h"

#define WITH_CAPABILITY "CAP_SYS_PTRACE (sudo; in a container, --cap-add SYS_PTRACE)"

enum yama { YAMA_OFF, YAMA_DESCENDANTS, YAMA_ADMINISTRATORS, YAMA_NOBODY };

static enum yama read_yama(void)
{
    char scope[16];
    return file_peek("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof scope) ? (enum yama)strtol(scope, NULL, 10)
                                                                                : YAMA_OFF;
}

/* The kernel then gives its files in /proc to root. */
static bool is_undumpable(const struct remote *remote)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/mem", remote->pid);
    return !stat(path, &status) && status.st_uid != remote->id.uid;
}

static uint64_t own_capabilities(void)
{
    struct proc_identity own;
    proc_read_identity(0, &own);
    return own.effective;
}

static int explain_lack_of_capability(const struct remote *remote, enum yama yama, struct err *err)
{
    if (remote->id.uid != geteuid() || remote->id.gid != getegid())
        return err_set(err, -EPERM, "it belongs to user %u and group %u; attach as those, or with " WITH_CAPABILITY,
                       remote->id.uid, remote->id.gid);
    if (is_undumpable(remote))
        return err_set(err, -EPERM,
                       "it is not dumpable (it changed its user, or called prctl's PR_SET_DUMPABLE), so attaching "
                       "takes " WITH_CAPABILITY);
    if (yama)
        return err_set(err, -EPERM,
                       "kernel.yama.ptrace_scope is %d, so attaching takes " WITH_CAPABILITY
                       ", or an administrator's `sysctl kernel.yama.ptrace_scope=0`",
                       yama);
    if (remote->id.permitted & ~own_capabilities())
        return err_set(err, -EPERM, "it has capabilities that caulk lacks, so attaching takes " WITH_CAPABILITY);
    return 0;
}

int refusal_explain(const struct remote *remote, int code, struct err *err)
{
    struct proc_status status;
    /* It may have come since the process was identified. */
    struct proc_identity now;
    proc_read_identity(remote->pid, &now);
    pid_t tracer = now.tracer;
    if (tracer && proc_read_status(tracer, &status))
        return err_set(err, -EPERM, "it is traced by process %d (%s), and a process can have only one tracer", tracer,
                       status.name);
    enum yama yama = read_yama();
    if (yama >= YAMA_NOBODY)
        return err_set(err, -EPERM, "kernel.yama.ptrace_scope is %d, which lets nobody attach until a reboot", yama);
    bool is_capable = own_capabilities() >> CAP_SYS_PTRACE & 1;
    if (!is_capable && explain_lack_of_capability(remote, yama, err)) return -EPERM;
    return err_set(err, -EPERM, "the system refuses to let caulk trace it (%s): %s", strerror(-code),
                   is_capable ? "see the seccomp filter, or SELinux's or AppArmor's rules"
                              : "if it is not dumpable, that takes " WITH_CAPABILITY
                                "; else see the seccomp filter, or SELinux's or AppArmor's rules");
}
