#include "capture/cpython/internals.h"

#include "capture/run/pressure.h"

#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/device/devices.h"
#include "capture/ledger/peak.h"
#include "capture/ledger/totals.h"
#include "capture/run/schedule.h"

enum { ALWAYS_SERVED = 8, WARNING_LEVEL = 1, WARNING_SECONDS = 600 };
enum reason { REASON_NONE, REASON_NEW_HIGH, REASON_NEAR_LIMIT, REASON_FAILURE };
static const unsigned percentages[] = {70, 85, 95};

/* Under the lock, in bytes of tensors on the peak's device. */
static uint64_t high_alarm = 32 * MB, limit_alarm = UINT64_MAX;
/* Written under it. */
static STEP_DATA _Atomic enum reason due;
static STEP_DATA _Atomic uint64_t booked_peak;

static size_t level; /* how many of the percentages have been passed */
static uint64_t times_served[REASON_FAILURE + 1], last_value_served;
static bool has_warned;

struct fill {
    uint64_t used, limit;
};

bool pressure_note_allocation(uint64_t live)
{
    atomic_store_explicit(&booked_peak, peak.course.bytes, memory_order_relaxed);
    if (live <= high_alarm && live <= limit_alarm) return false;
    enum reason reason = live > limit_alarm ? REASON_NEAR_LIMIT : REASON_NEW_HIGH;
    if (reason == REASON_NEAR_LIMIT) limit_alarm = UINT64_MAX;
    if (reason > due) due = reason;
    high_alarm = max_u64(high_alarm, live + max_u64(live / 8, 4 * MB));
    return true;
}

bool pressure_note_failure(unsigned device, uint64_t requested, uint32_t site, unsigned phase)
{
    peak_freeze(device, requested, site, phase);
    due = REASON_FAILURE;
    return true;
}

uint64_t pressure_headroom(uint64_t leeway)
{
    return excess(min_u64(high_alarm + leeway, limit_alarm), peak.live);
}

bool pressure_is_due(void)
{
    return RARELY(atomic_load_explicit(&due, memory_order_relaxed) != REASON_NONE);
}

uint64_t pressure_peak(void)
{
    return atomic_load_explicit(&booked_peak, memory_order_relaxed);
}

static struct fill read_fill(uint64_t device, uint64_t tensors, const struct rec_sample *sample)
{
    if (device) return (struct fill){tensors, devices_room((unsigned)device)};
    return (struct fill){sample ? sample->resident : totals_resident(), totals_limit()};
}

/* The rate is that of the second half of the run so far, or so. */
static void warn_if_near(const struct rec_sample *sample, struct fill fill)
{
    static struct mark {
        uint64_t clock, step, time_us, floor;
    } older, newer;
    struct mark now = {sample->clock, sample->step, sample->time_us, fill.used};
    if (now.clock != newer.clock || !newer.step) older = newer = now;
    if (now.step >= 2 * newer.step) {
        older = newer;
        newer = now;
    }
    if (has_warned || older.step < 8 || newer.floor <= older.floor || fill.used <= newer.floor || !level) return;
    double part = (double)excess(fill.limit, fill.used) / (double)(fill.used - older.floor);
    double seconds = part * (double)(now.time_us - older.time_us) / 1e6;
    if (part > 1 || (level <= WARNING_LEVEL && seconds > WARNING_SECONDS)) return;
    has_warned = true;
    char line[256];
    int size = snprintf(
        line, sizeof line,
        "caulk: memory is at %s of %s and growing; it is full near step %s, in %s. `caulk report` says why.\n",
        units_bytes((double)fill.used).s, units_bytes((double)fill.limit).s,
        units_count(now.step + (uint64_t)(part * (double)(now.step - older.step))).s, units_seconds(seconds).s);
    (void)!write(STDERR_FILENO, line, (size_t)size);
}

void pressure_review(const struct rec_sample *sample)
{
    lock_take();
    uint64_t device = peak.course.device, tensors = peak.live;
    lock_release();
    struct fill fill = read_fill(device, tensors, sample);
    if (!fill.limit) return;
    size_t passed = level;
    while (level < COUNT_OF(percentages) && fill.used >= fill.limit / 100 * percentages[level]) level++;
    lock_take();
    /* The resident size lags behind what is allocated, so an alarm may come early, and is then set again. */
    uint64_t room = level < COUNT_OF(percentages) ? fill.limit / 100 * percentages[level] - fill.used : 0;
    limit_alarm = room ? tensors + max_u64(room, fill.limit / 50) : UINT64_MAX;
    if (sample && level > passed && due < REASON_NEAR_LIMIT) due = REASON_NEAR_LIMIT;
    lock_release();
    if (sample) warn_if_near(sample, fill);
}

void pressure_note_step(void)
{
    static uint64_t highest, device;
    highest = device == peak.course.device ? max_u64(highest, peak.course.bytes) : peak.course.bytes;
    device = peak.course.device;
    high_alarm = highest + max_u64(highest / 16, 4 * MB);
}

bool pressure_serve(struct rec_census *head)
{
    lock_take();
    enum reason reason = due;
    due = REASON_NONE;
    lock_release();
    if (reason == REASON_NONE) return false;
    /* A job that is sized to its device nears the limit in every step, and one that skips batches fails on purpose. */
    uint64_t times = ++times_served[reason];
    bool is_urgent = reason != REASON_NEW_HIGH && (times <= ALWAYS_SERVED || !(times & (times - 1)));
    head->kind = reason == REASON_FAILURE ? CENSUS_OUT_OF_MEMORY : CENSUS_PEAK;
    /* A failure that nothing has caught is the one that ends the run. */
    is_urgent = is_urgent || (reason == REASON_FAILURE && PySys_GetObject("last_value") && !last_value_served++);
    bool taken = (is_urgent || reason == REASON_NEW_HIGH) && schedule_extra(head, is_urgent);
    lock_take();
    if (due != REASON_FAILURE) peak_thaw();
    lock_release();
    pressure_review(NULL);
    return taken;
}

void pressure_forget(void)
{
    due = REASON_NONE;
    has_warned = true; /* that is the parent's to do */
}
