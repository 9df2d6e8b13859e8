#include "trial/trial.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

static struct trial trial;
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    unsigned count;
    bool are_withheld;
} refusals;

long trial_call(long number, const long *arguments)
{
    uint64_t pass = (uint64_t)ISOLATION_PASS << 32 | (uint32_t)((uint64_t)number + arguments[0] + arguments[1]);
    return syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], pass);
}

const struct trial *trial_get(void)
{
    if (trial.mirror[0]) return &trial;
    const char *folder = getenv(ISOLATION_VARIABLE);
    if (!folder) return NULL;
    char path[TRIAL_PATH];
    snprintf(trial.folder, sizeof trial.folder, "%s", folder);
    snprintf(path, sizeof path, "%s/settings", trial.folder);
    long file = KERNEL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    struct isolation_settings *shared =
        (void *)syscall(SYS_mmap, NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0L);
    KERNEL(SYS_close, file);
    if (shared == MAP_FAILED) return NULL;
    trial.settings = *shared;
    trial.generation = &shared->generation;
    snprintf(trial.loop, sizeof trial.loop, "%s/loop/file", trial.folder);
    snprintf(trial.mirror, sizeof trial.mirror, "%s/files", trial.folder);
    return &trial;
}

mode_t trial_mode_of(int folder, const char *path, int flags)
{
    struct stat status;
    return KERNEL(SYS_newfstatat, folder, path, &status, flags) ? 0 : status.st_mode;
}

bool trial_peek(const char *path, char *buffer, size_t size)
{
    long file = KERNEL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long got = KERNEL(SYS_read, file, buffer, size - 1);
    KERNEL(SYS_close, file);
    buffer[got > 0 ? got : 0] = '\0';
    return got > 0;
}

const char *trial_mark_path(char *path, const char *kind, uint64_t key)
{
    snprintf(path, TRIAL_PATH, "%s/%s/%" PRIx64, trial.folder, kind, key);
    return path;
}

int trial_mark(const char *kind, uint64_t key)
{
    char path[TRIAL_PATH];
    return KERNEL(SYS_mknodat, AT_FDCWD, trial_mark_path(path, kind, key), S_IFREG | 0600) && errno != EEXIST ? -1 : 0;
}

bool trial_is_marked(const char *kind, uint64_t key)
{
    char path[TRIAL_PATH];
    return trial_mode_of(AT_FDCWD, trial_mark_path(path, kind, key), 0);
}

static int parent_of(int pid)
{
    char path[32], status[128];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const char *name_end = trial_peek(path, status, sizeof status) ? strrchr(status, ')') : NULL;
    return name_end ? (int)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

bool trial_includes(int pid)
{
    while ((pid = parent_of(pid)))
        if (pid == trial.settings.launcher) return true;
    return false;
}

bool trial_signal(int group, int signal)
{
    _Alignas(struct dirent64) char entries[2048];
    long processes = KERNEL(SYS_openat, AT_FDCWD, "/proc", O_RDONLY | O_CLOEXEC);
    bool is_any = false;
    for (long size; (size = KERNEL(SYS_getdents64, processes, entries, sizeof entries)) > 0;)
        for (const char *at = entries; at < entries + size; at += ((const struct dirent64 *)at)->d_reclen) {
            int pid = (int)strtol(((const struct dirent64 *)at)->d_name, NULL, 10);
            if (pid > 0 && pid != getpid() && (!group || getpgid(pid) == group) && trial_includes(pid))
                is_any |= !KERNEL(SYS_kill, pid, signal);
        }
    KERNEL(SYS_close, processes);
    return (group == getpgrp() && !KERNEL(SYS_kill, getpid(), signal)) || is_any;
}

__attribute__((format(printf, 2, 0))) static void tell(const char *name, const char *format, va_list arguments)
{
    char path[TRIAL_PATH], line[TRIAL_PATH];
    vsnprintf(line, sizeof line - 1, format, arguments);
    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ') line[i] = '?';
    line[length++] = '\n';
    snprintf(path, sizeof path, "%s/%s", trial.folder, name);
    long file = KERNEL(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    KERNEL(SYS_write, file, line, length);
    KERNEL(SYS_close, file);
}

void trial_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!refusals.are_withheld) tell("refused", format, arguments);
    va_end(arguments);
    refusals.count++;
}

unsigned trial_withhold_refusals(bool withholds)
{
    refusals.are_withheld = withholds;
    return refusals.count;
}

void trial_stop(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tell("stopped", format, arguments);
    va_end(arguments);
    trial_signal(0, SIGKILL);
    for (;;) KERNEL(SYS_kill, getpid(), SIGKILL);
}
