#include "capture/schedule/pressure.h"

#include "base/util.h"
#include "capture/core/tuning.h"

static const unsigned percentages[] = {70, 85, 95};

struct pressure pressure_new(void)
{
    return (struct pressure){.high_alarm = FIRST_HIGH, .limit_alarm = UINT64_MAX};
}

bool pressure_note_allocation(struct pressure *pressure, uint64_t live)
{
    if (live <= pressure->high_alarm && live <= pressure->limit_alarm) return false;
    enum alarm alarm = live > pressure->limit_alarm ? ALARM_NEAR_LIMIT : ALARM_NEW_HIGH;
    if (alarm == ALARM_NEAR_LIMIT) pressure->limit_alarm = UINT64_MAX;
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

void pressure_review(struct pressure *pressure, struct fill fill, uint64_t tensors, bool is_at_step)
{
    unsigned level = pressure->level;
    while (level < COUNT_OF(percentages) && fill.used >= fill.limit / 100 * percentages[level]) level++;
    /* The resident size lags behind what is allocated, so an alarm may come early, and is then set again. */
    uint64_t room = level < COUNT_OF(percentages) ? fill.limit / 100 * percentages[level] - fill.used : 0;
    pressure->limit_alarm = room ? tensors + max_u64(room, fill.limit / 50) : UINT64_MAX;
    if (is_at_step && level > pressure->level && pressure->due < ALARM_NEAR_LIMIT) pressure->due = ALARM_NEAR_LIMIT;
    pressure->level = level;
}

/* The rate is that of the second half of the run so far, or so. */
struct forecast pressure_forecast(struct pressure *pressure, struct fill fill, const struct rec_sample *sample)
{
    struct fill_mark now = {sample->clock, sample->step, sample->time_us, fill.used};
    struct fill_mark *older = &pressure->older, *newer = &pressure->newer;
    if (now.clock != newer->clock || !newer->step) *older = *newer = now;
    if (now.step >= 2 * newer->step) {
        *older = *newer;
        *newer = now;
    }
    bool rises = older->step >= 8 && newer->used > older->used && now.used > newer->used;
    if (pressure->has_warned || !rises || !pressure->level) return (struct forecast){0};
    double part = (double)excess(fill.limit, fill.used) / (double)(fill.used - older->used);
    double seconds = part * (double)(now.time_us - older->time_us) / 1e6;
    if (part > 1 || (pressure->level == 1 && seconds > WARNING_SECONDS)) return (struct forecast){0};
    pressure->has_warned = true;
    return (struct forecast){now.step + (uint64_t)(part * (double)(now.step - older->step)), seconds};
}

bool pressure_is_urgent(struct pressure *pressure, enum alarm alarm, bool program_has_failed)
{
    uint64_t times = ++pressure->times_served[alarm];
    if (alarm == ALARM_NEW_HIGH) return false;
    if (times <= ALWAYS_SERVED || !(times & (times - 1))) return true;
    /* A failure that nothing has caught is the one that ends the run. */
    if (alarm != ALARM_FAILURE || !program_has_failed || pressure->has_served_last_failure) return false;
    return pressure->has_served_last_failure = true;
}
