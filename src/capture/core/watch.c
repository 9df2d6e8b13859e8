#include "capture/core/watch.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"

struct watch watch;
static uint64_t opened_us;
static struct map blind_spots;
static char fault[sizeof(struct err)];

static uint64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t watch_elapsed_us(void)
{
    return clock_us(CLOCK_MONOTONIC) - opened_us;
}

uint64_t watch_thread_time_us(void)
{
    return clock_us(CLOCK_THREAD_CPUTIME_ID);
}

void watch_open(const char *folder, bool is_forked)
{
    opened_us = clock_us(CLOCK_MONOTONIC);
    watch.process = (struct rec_process){.pid = getpid(),
                                         .parent_pid = getppid(),
                                         .role = ROLE_CHILD,
                                         .rank = watch.process.rank,
                                         .started_us = clock_us(CLOCK_REALTIME),
                                         .is_forked = is_forked};
    watch.folder = folder;
    atomic_store(&watch.on, true);
    map_free(&blind_spots);
    writer_free(&watch.writer);

    /* The time keeps apart processes that reuse an id, on this host or another. */
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%d-%llx-%d" TRACE_SUFFIX, folder, getpid(),
             (unsigned long long)watch.process.started_us, getppid());
    struct err err;
    if (writer_init(&watch.writer, path, &err)) watch_fail(err.message);
}

void watch_flush(void)
{
    static bool unwritable;
    if (unwritable) return;
    if (fault[0]) watch_blind(fault);
    struct err err;
    if (!writer_flush(&watch.writer, &err)) return;
    unwritable = true;
    watch_fail(err.message);
}

void watch_fail(const char *why)
{
    if (!atomic_exchange(&watch.on, false)) return;
    snprintf(fault, sizeof fault, "watching stopped early: %.900s", why);
    char line[sizeof fault + 64];
    int size = snprintf(line, sizeof line, "caulk: %s; the program goes on\n", fault);
    (void)!write(STDERR_FILENO, line, (size_t)size);
}

void watch_blind(const char *what)
{
    uint64_t text = writer_string(&watch.writer, what);
    if (!text || map_get(&blind_spots, text)) return;
    map_put(&blind_spots, text, 1);
    writer_blind_spot(&watch.writer, &(struct rec_blind_spot){text});
}
