#include "cli/descendants.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#include "base/file.h"
#include "base/proc.h"
#include "base/python.h"
#include "base/util.h"
#include "trace/survey.h"

enum { PAUSE_MS = 10, MS_TO_DRAIN = 500, MS_TO_CLEAN_UP = 5000, MS_TO_DIE = 30000 };
enum { MS_BETWEEN_WRITES = 200, MS_TO_SAVE = 30000 };

/* Once the others are gone, each removes what they have left in /dev/shm, or writes out the last of their output, and
 * then exits. */
static bool is_cleaner(pid_t pid, const struct proc_status *status)
{
    struct span name = {status->name, status->name + strlen(status->name)};
    if (span_is_among(name, " awk cut gawk grep gzip mawk sed tr ts ")) return true;
    static const char tracker[] = ".resource_tracker import main";
    char path[64], command[4096] = "";
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    return str_starts(status->name, "torch_shm_manag") ||
           (file_peek(path, command, sizeof command) && memmem(command, sizeof command, tracker, strlen(tracker)));
}

struct round {
    int signal;         /* 0 only looks */
    const char *states; /* in which a process is as it should be */
    bool spares_cleaners;
    size_t left;
};

static void visit(pid_t pid, const struct proc_status *status, void *context)
{
    struct round *round = context;
    if (str_is(status->name, SURVEY_HELPER_NAME) || strchr(round->states, status->state)) return;
    if (round->spares_cleaners && is_cleaner(pid, status)) return;
    round->left += !kill(pid, round->signal);
}

static void repeat(struct round round, int longest_ms)
{
    for (int ms = 0; ms < longest_ms; ms += PAUSE_MS) {
        round.left = 0;
        while (waitpid(-1, NULL, WNOHANG) > 0) continue;
        proc_each_descendant(0, visit, &round);
        if (!round.left) return;
        nanosleep(&(struct timespec){0, PAUSE_MS * 1000000L}, NULL);
    }
}

static void add_written(pid_t pid, const struct proc_status *status, void *bytes)
{
    (void)status;
    char path[64], counts[512];
    snprintf(path, sizeof path, "/proc/%d/io", pid);
    const char *line = file_peek(path, counts, sizeof counts) ? strstr(counts, "wchar:") : NULL;
    if (line) *(uint64_t *)bytes += strtoull(line + strlen("wchar:"), NULL, 10);
}

/* A checkpoint that a child is saving would be cut short. No log is written so fast. */
static void await_bulk_writes(void)
{
    uint64_t before = 0;
    proc_each_descendant(0, add_written, &before);
    for (int ms = 0; ms < MS_TO_SAVE; ms += MS_BETWEEN_WRITES) {
        nanosleep(&(struct timespec){0, MS_BETWEEN_WRITES * 1000000L}, NULL);
        uint64_t now = 0;
        proc_each_descendant(0, add_written, &now);
        if (now < before + MB) return;
        before = now;
    }
}

void descendants_end(void)
{
    await_bulk_writes();
    /* A `tee` behind the program has yet to write what was flushed. */
    repeat((struct round){0, "STtZ", true}, MS_TO_DRAIN);
    repeat((struct round){SIGSTOP, "TtZ", true}, MS_TO_CLEAN_UP);
    repeat((struct round){SIGKILL, "", true}, MS_TO_DIE);
    repeat((struct round){0, "", false}, MS_TO_CLEAN_UP);
    repeat((struct round){SIGKILL, "", false}, MS_TO_CLEAN_UP);
}
