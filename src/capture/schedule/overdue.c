#include "capture/schedule/overdue.h"

#include "base/util.h"
#include "capture/core/tuning.h"

static uint64_t floor_of(const struct rec_sample *sample)
{
    return sample->tensor_low + sample->pinned_bytes + NODE_BYTES * sample->nodes_low;
}

static uint64_t rise_at(const struct overdue *overdue, const struct rec_sample *sample)
{
    return max_u64(excess(floor_of(sample), overdue->floor),
                   excess(sample->resident, overdue->resident) / RESIDENT_DISCOUNT);
}

void overdue_look(struct overdue *overdue, const struct rec_sample *sample)
{
    if (!overdue->step) return;
    uint64_t rise = rise_at(overdue, sample);
    bool climbs = rise > overdue->risen + overdue->risen / 32;
    if (climbs) {
        overdue->risen = rise;
        overdue->climbs++;
    }
    overdue->is_due = climbs && overdue->climbs >= OVERDUE_CLIMBS &&
                      rise >= max_u64(OVERDUE_RISE, 2 * overdue->last_rise) && overdue->censuses < OVERDUE_CENSUSES;
}

void overdue_note_census(struct overdue *overdue, const struct rec_sample *sample)
{
    /* The first steps raise the floor of any program. */
    bool saw_rise = overdue->risen >= OVERDUE_RISE && overdue->step >= 2;
    *overdue = (struct overdue){.step = sample->step,
                                .floor = floor_of(sample),
                                .resident = sample->resident,
                                .last_rise = saw_rise ? overdue->risen : 0,
                                .censuses = overdue->censuses + saw_rise};
}
