#include "capture/run/overdue.h"

#include "base/util.h"

enum { LEAST_RISE = 256000, LEAST_CLIMBS = 3, ENOUGH_WITNESSES = 7 };
/* The resident size also rises with what malloc cannot use again yet. */
enum { RESIDENT_DISCOUNT = 8 };

static uint64_t floor_of(const struct rec_sample *sample)
{
    return sample->tensor_low + NODE_BYTES * sample->nodes_low;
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
    overdue->is_due = climbs && overdue->climbs >= LEAST_CLIMBS &&
                      rise >= max_u64(LEAST_RISE, 2 * overdue->last_rise) && overdue->witnesses < ENOUGH_WITNESSES;
}

void overdue_note_census(struct overdue *overdue, const struct rec_sample *sample)
{
    /* The first steps raise the floor of any program. */
    bool saw_rise = overdue->risen >= LEAST_RISE && overdue->step >= 2;
    *overdue = (struct overdue){.step = sample->step,
                                .floor = floor_of(sample),
                                .resident = sample->resident,
                                .last_rise = saw_rise ? overdue->risen : 0,
                                .witnesses = overdue->witnesses + saw_rise};
}
