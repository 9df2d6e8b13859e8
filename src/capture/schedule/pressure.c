#include "capture/schedule/pressure.h"

#include "base/util.h"
#include "capture/core/tuning.h"

static const unsigned percentages[] = {70, 85, 95};

struct pressure pressure_new(void)
{
    return (struct pressure){.high_alarm = FIRST_HIGH, .host.alarm = UINT64_MAX, .accelerator.alarm = UINT64_MAX};
}

bool pressure_note_allocation(struct pressure *pressure, uint64_t live, uint64_t on_host)
{
    struct gauge *passed = on_host > pressure->host.alarm       ? &pressure->host
                           : live > pressure->accelerator.alarm ? &pressure->accelerator
                                                                : NULL;
    if (!passed && live <= pressure->high_alarm) return false;
    enum alarm alarm = passed ? ALARM_NEAR_LIMIT : ALARM_NEW_HIGH;
    if (passed) passed->alarm = UINT64_MAX;
    if (alarm > pressure->due) pressure->due = alarm;
    pressure->high_alarm = max_u64(pressure->high_alarm, live + max_u64(live / 8, LEAST_NEW_HIGH));
    return true;
}

void pressure_note_step(struct pressure *pressure, const struct rec_anatomy *course)
{
    pressure->highest = max_u64(pressure->device == course->device ? pressure->highest : 0, course->bytes);
    pressure->device = course->device;
    pressure->high_alarm = pressure->highest + max_u64(pressure->highest / 16, LEAST_NEW_HIGH);
}

void pressure_review(struct pressure *pressure, struct gauge *gauge, struct fill fill, uint64_t tensors,
                     bool is_at_step)
{
    unsigned level = gauge->level;
    while (level < COUNT_OF(percentages) && fill.used >= fill.limit / 100 * percentages[level]) level++;
    /* The resident size lags behind what is allocated, so an alarm may come early, and is then set again. */
    uint64_t room = level < COUNT_OF(percentages) ? fill.limit / 100 * percentages[level] - fill.used : 0;
    gauge->alarm = room ? tensors + max_u64(room, fill.limit / 50) : UINT64_MAX;
    if (is_at_step && level > gauge->level && pressure->due < ALARM_NEAR_LIMIT) pressure->due = ALARM_NEAR_LIMIT;
    gauge->level = level;
}

/* The rate is that of the second half of the run so far, or so. */
struct forecast pressure_forecast(struct gauge *gauge, struct fill fill, const struct rec_sample *sample)
{
    struct fill_mark now = {sample->clock, sample->step, sample->time_us, fill.used};
    struct fill_mark *older = &gauge->older, *newer = &gauge->newer;
    if (now.clock != newer->clock || !newer->step) *older = *newer = now;
    if (now.step >= 2 * newer->step) {
        *older = *newer;
        *newer = now;
    }
    bool rises = older->step >= 8 && newer->used > older->used && now.used > newer->used;
    if (gauge->has_warned || !rises || !gauge->level) return (struct forecast){0};
    double part = (double)excess(fill.limit, fill.used) / (double)(fill.used - older->used);
    double seconds = part * (double)(now.time_us - older->time_us) / 1e6;
    if (part > 1 || (gauge->level == 1 && seconds > WARNING_SECONDS)) return (struct forecast){0};
    gauge->has_warned = true;
    return (struct forecast){now.step + (uint64_t)(part * (double)(now.step - older->step)), seconds};
}

bool pressure_is_urgent(struct pressure *pressure, enum alarm alarm, bool program_has_failed)
{
    uint64_t times = ++pressure->times_served[alarm];
    if (alarm == ALARM_NEW_HIGH) return false;
    if (times <= ALWAYS_SERVED || !(times & (times - 1))) return true;
    /* A failure that nothing has caught is the one that ends the run. */
    if (alarm < ALARM_REFUSAL || !program_has_failed || pressure->has_served_last_failure) return false;
    return pressure->has_served_last_failure = true;
}
