#include "diagnose/claim.h"

#include <math.h>

#include "diagnose/floors.h"

enum { ENOUGH_READINGS = 6 };

struct witnesses claim_witnesses(const struct evidence *e)
{
    return (struct witnesses){floors_series(e, TOTAL_IN_USE), floors_series(e, TOTAL_TENSORS),
                              floors_series(e, TOTAL_OWN), floors_series(e, TOTAL_MAPPED),
                              floors_series(e, TOTAL_PINNED)};
}

static struct series readings_for(const struct claim *claim, struct series total)
{
    return series_from(total, fmax(claim->before, WARM_UP_STEPS) - 1);
}

static double start_of(const struct claim *claim)
{
    return fmax(claim->onset, WARM_UP_STEPS);
}

static double claimed_by_end(const struct claim *claim, struct series readings)
{
    return readings.count ? claim->rate * (readings.at[readings.count - 1].step - start_of(claim)) : 0;
}

static double largest_rise(struct series readings)
{
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < readings.count; i++) {
        least = fmin(least, readings.at[i].value);
        most = fmax(most, readings.at[i].value - least);
    }
    return most;
}

static bool confirms(const struct claim *claim, struct series total)
{
    struct series readings = readings_for(claim, total);
    double claimed = claimed_by_end(claim, readings);
    return claimed > 0 && 4 * largest_rise(readings) >= claimed;
}

/* A reading has the lowest of the tensors' recent steps, so it shows a rise a little late. */
static bool would_have_seen(const struct claim *claim, struct series readings)
{
    if (readings.count < 2) return false;
    double last = readings.at[readings.count - 1].step;
    return readings.at->step <= start_of(claim) && last > start_of(claim) + 2 + last / 32;
}

/* Late in a run, and on a large heap, the heaps are read seldom. The other totals are in every sample. */
static bool holds_on_little(const struct claim *claim, const struct witnesses *totals)
{
    if (confirms(claim, totals->in_use) || confirms(claim, totals->tensors)) return true;
    if (would_have_seen(claim, readings_for(claim, totals->in_use))) return false;
    return claim->is_seen_twice || confirms(claim, totals->resident);
}

bool claim_is_borne_out(const struct evidence *e, const struct claim *claim, const struct witnesses *totals)
{
    /* Pinned tensors, and those over a mapping, are in no allocator's total. */
    bool is_mapped = confirms(claim, totals->mapped) && confirms(claim, totals->resident);
    if (claim->is_probed && (is_mapped || confirms(claim, totals->pinned))) return true;
    struct series readings = readings_for(claim, totals->in_use);
    if (readings.count < ENOUGH_READINGS || !claim->is_seen_twice) return holds_on_little(claim, totals);
    double claimed = claimed_by_end(claim, readings);
    if (4 * largest_rise(readings) < claimed) return false;
    if (claim->is_probed) return true;
    /* Censuses alone can catch a sawtooth ever higher on its climb, so the floor must have risen too. */
    struct series floor = series_floor(e->arena, readings, 3, 0);
    for (size_t i = 1; i < floor.count; i++)
        if (24 * (floor.at[i].value - floor.at[i - 1].value) >= claimed) return true;
    return false;
}
