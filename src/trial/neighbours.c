/* neighbours.c: answers the trapped system calls that reach other processes: signals, and System V's shared objects. */
#include <signal.h>
#include <sys/ipc.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/answers.h"
#include "trial/trial.h"

static long send_signal(const struct call *call)
{
    int pid = (int)call->arguments[0], signal = (int)call->arguments[1];
    if (!signal || pid == getpid() || pid == trial_get()->settings.launcher || (pid > 0 && trial_includes(pid)))
        return trial_call(call->number, call->arguments);
    if (pid <= 0 && trial_signal(pid == -1 ? 0 : pid ? -pid : getpgrp(), signal)) return 0;
    return KERNEL(SYS_kill, pid, 0) ? -1 : fail_with(EPERM);
}

/* The launcher removes the objects that have a mark. */
static long make_object(struct call *call, enum owned_kind kind)
{
    /* The trial has keys of its own. */
    if ((key_t)call->arguments[0] != IPC_PRIVATE)
        call->arguments[0] = (key_t)(hash_mix(hash_string(trial_get()->folder), (uint32_t)call->arguments[0]) | 1);
    long id = trial_call(call->number, call->arguments);
    return id < 0 || trial_mark("owned", owned_key(kind, (uint32_t)id)) ? -1 : id;
}

static long use_object(const struct call *call, enum owned_kind kind)
{
    bool is_own = trial_is_marked("owned", owned_key(kind, (uint32_t)call->arguments[0]));
    return is_own ? trial_call(call->number, call->arguments) : fail_with(EACCES);
}

bool neighbours_answer(struct call *call, long *result)
{
    /* clang-format off */
    switch (call->number) {
    case SYS_kill: case SYS_rt_sigqueueinfo: *result = send_signal(call); return true;
    case SYS_shmget: *result = make_object(call, OWNED_SEGMENT); return true;
    case SYS_semget: *result = make_object(call, OWNED_SEMAPHORES); return true;
    case SYS_msgget: *result = make_object(call, OWNED_QUEUE); return true;
    case SYS_shmat: case SYS_shmctl: *result = use_object(call, OWNED_SEGMENT); return true;
    case SYS_semop: case SYS_semtimedop: case SYS_semctl: *result = use_object(call, OWNED_SEMAPHORES); return true;
    case SYS_msgsnd: case SYS_msgrcv: case SYS_msgctl: *result = use_object(call, OWNED_QUEUE); return true;
    default: return false;
    }
    /* clang-format on */
}
