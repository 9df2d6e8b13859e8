/* trial.h: what this process knows of the trial that it is part of, and its one way past the kernel's filter.
 *
 * Nothing here allocates: malloc itself may be the caller. Functions of this library that stand for a system call fail
 * as libc's do, with -1 or NULL and errno. */
#ifndef CAULK_TRIAL_H
#define CAULK_TRIAL_H

#include <errno.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/isolation_settings.h"

enum { TRIAL_PATH = 1024 }; /* holds the name of any of the trial's own files */

struct trial {
    char folder[TRIAL_PATH - 128], mirror[TRIAL_PATH], loop[TRIAL_PATH];
    struct isolation_settings settings;
    _Atomic uint64_t *generation; /* that of the settings' file, which all processes share */
};

/* NULL outside a trial. */
const struct trial *trial_get(void);

/* A system call of up to five arguments, which the filter lets pass. */
#define KERNEL(number, ...) trial_call(number, (const long[5]){KERNEL_ARGUMENTS(__VA_ARGS__, 0, 0, 0, 0, 0)})
#define KERNEL_ARGUMENTS(a, b, c, d, e, ...) (long)(a), (long)(b), (long)(c), (long)(d), (long)(e)
long trial_call(long number, const long *arguments);

static inline int fail_with(int why)
{
    errno = why;
    return -1;
}

/* The real file's. 0 if there is none. */
mode_t trial_mode_of(int folder, const char *path, int flags);
/* Reads the start of a real file as a string. */
bool trial_peek(const char *path, char *buffer, size_t size);

/* Writes FOLDER/KIND/KEY into `path`, which holds TRIAL_PATH, and returns it. */
const char *trial_mark_path(char *path, const char *kind, uint64_t key);
int trial_mark(const char *kind, uint64_t key);
bool trial_is_marked(const char *kind, uint64_t key);

/* Whether the process descends from the launcher. */
bool trial_includes(int pid);
/* Signals the trial's processes in that group, or all but this one if it is 0. False if there is none. */
bool trial_signal(int group, int signal);

/* Tells the launcher of a call that would have reached a server. The program goes on. */
void trial_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* While withheld, this thread's refusals are only counted. Returns how many it has had. */
unsigned trial_withhold_refusals(bool withholds);
/* Ends every process of the trial, and leaves the reason for the launcher. */
_Noreturn void trial_stop(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
