#include "capture/cpython/internals.h"

#include "capture/core/watch.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/mem.h"
#include "base/util.h"

enum { PATIENCE_US = 30000000, MAX_PENDING = 16000000 };

STEP_DATA atomic_bool watch_is_on;
STEP_DATA uint64_t watch_flushed_us;
struct watch watch;
static uint64_t opened_us;
static struct map blind_spots;
static char fault[sizeof(struct err)];
static atomic_bool fault_is_news;
static uint64_t failing_since_us;
static STEP_DATA struct clock_reading {
    uint64_t cycles, us;
    bool is_quick;
} recent;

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

/* Between two steps, the C library's way to the clock leaves the processor's caches. So while readings come in quick
 * succession, the last is good for a number of cycles. */
HOT_CODE uint64_t watch_recent_us(void)
{
#ifdef __x86_64__
    enum { FRESH_CYCLES = 1 << 25, QUICK_US = 50000 };
    uint64_t cycles = __builtin_ia32_rdtsc();
    if (MOSTLY(recent.is_quick && cycles - recent.cycles < FRESH_CYCLES)) return recent.us;
    uint64_t now = watch_elapsed_us();
    recent = (struct clock_reading){cycles, now, now - recent.us < QUICK_US};
    return now;
#else
    return watch_elapsed_us();
#endif
}

uint64_t watch_thread_time_us(void)
{
    return clock_us(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t watch_process_time_us(void)
{
    return clock_us(CLOCK_PROCESS_CPUTIME_ID);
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
    atomic_store(&watch_is_on, true);
    fault_is_news = false;
    failing_since_us = watch_flushed_us = 0;
    recent.is_quick = false;
    map_free(&blind_spots);
    /* A forked child has the same objects, and so the same secrets. */
    struct secrets secrets = watch.writer.secrets;
    watch.writer.secrets = (struct secrets){0};
    writer_free(&watch.writer);
    watch.writer = (struct writer){0};

    /* The time keeps apart processes that reuse an id, on this host or another. */
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%d-%llx-%d" TRACE_SUFFIX, folder, getpid(),
             (unsigned long long)watch.process.started_us, getppid());
    struct err err;
    if (!folder[0])
        watch_fail("out of memory"); /* for the folder's name */
    else if (writer_init(&watch.writer, path, &err))
        watch_fail(err.message);
    watch.writer.secrets = secrets;
}

static bool is_hopeless(int result)
{
    const struct writer *writer = &watch.writer;
    if (!failing_since_us) failing_since_us = watch_flushed_us;
    return result == -ENOENT || !writer->size || writer->has_ended || writer->pending.failed ||
           writer->pending.count > MAX_PENDING || watch_flushed_us - failing_since_us > PATIENCE_US;
}

void watch_flush(void)
{
    if (writer_is_full(&watch.writer)) watch_fail("the trace has reached its greatest size");
    if (atomic_exchange(&fault_is_news, false)) watch_blind(fault);
    /* Whatever went without that memory, its absence must not pass for health. */
    if (mem_has_failed()) watch_blind("caulk could not get memory for itself, so some of what it saw is missing");
    struct err err;
    int result = writer_flush(&watch.writer, &err);
    watch_flushed_us = watch_elapsed_us();
    if (!result)
        failing_since_us = 0;
    else if (is_hopeless(result))
        watch_fail(err.message);
}

void watch_record_failure(void)
{
    if (!fault_is_news || !watch.writer.size || watch.process.pid != (uint64_t)getpid()) return;
    int saved_errno = errno;
    watch_flush();
    errno = saved_errno;
}

static int record_failure(void *unused)
{
    (void)unused;
    watch_record_failure();
    return 0;
}

void watch_fail(const char *why)
{
    if (!atomic_exchange(&watch_is_on, false)) return;
    int saved_errno = errno;
    snprintf(fault, sizeof fault, "watching stopped early: %.900s", why);
    char line[sizeof fault + 64];
    int size = snprintf(line, sizeof line, "caulk: %s; the program goes on\n", fault);
    (void)!write(STDERR_FILENO, line, (size_t)size);
    /* The program may be killed long before its end. */
    fault_is_news = true;
    Py_AddPendingCall(record_failure, NULL);
    errno = saved_errno;
}

void watch_blind(const char *what)
{
    uint64_t text = writer_string(&watch.writer, what);
    if (!text || map_get(&blind_spots, text)) return;
    map_put(&blind_spots, text, 1);
    writer_blind_spot(&watch.writer, &(struct rec_blind_spot){text});
}
