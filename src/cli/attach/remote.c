#include "cli/attach/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool remote_identify(struct remote *remote, pid_t pid)
{
    *remote = (struct remote){.pid = pid, .memory = -1};
    return proc_read_identity(pid, &remote->id);
}

uint64_t remote_namespace(pid_t pid, const char *kind)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/ns/%s", pid, kind);
    return stat(path, &status) ? 0 : status.st_ino;
}

double remote_seconds(pid_t pid)
{
    clockid_t clock;
    struct timespec spent;
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &spent)) return 0;
    return (double)spent.tv_sec + (double)spent.tv_nsec / 1e9;
}

int remote_open(struct remote *remote)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", remote->pid);
    remote->memory = open(path, O_RDWR | O_CLOEXEC);
    return remote->memory < 0 ? -errno : 0;
}

void remote_close(struct remote *remote)
{
    if (remote->memory >= 0) close(remote->memory);
    remote->memory = -1;
}

/* Address 0 is an error while the program lives, and the end of the file afterwards. */
bool remote_is_there(const struct remote *remote)
{
    char byte;
    return remote->memory >= 0 && pread(remote->memory, &byte, 1, 0) != 0;
}

bool remote_read(const struct remote *remote, uint64_t address, void *out, size_t size)
{
    return pread(remote->memory, out, size, (off_t)address) == (ssize_t)size;
}

bool remote_write(const struct remote *remote, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(remote->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

uint64_t remote_word(const struct remote *remote, uint64_t address)
{
    uint64_t word;
    return remote_read(remote, address, &word, sizeof word) ? word : 0;
}
