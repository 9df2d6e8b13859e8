#include "diagnose/verdict.h"

#include "base/util.h"
#include "diagnose/wording/wording.h"

void verdict_doubt(struct diagnosis *d, struct message why)
{
    if (!d->has_doubt) d->why = message_keep(&d->arena, why);
    d->has_doubt = true;
}

void verdict_doubt_rise(struct diagnosis *d, uint64_t steps, struct message rose, double onset, double wait)
{
    /* A rise is judged once it has lasted for half of the run. The advice is rounded up to two digits. */
    double needed = fmax((double)steps + fmax(wait, STEPS_ADVISED), 2 * onset);
    double unit = pow(10, floor(log10(needed)) - 1);
    verdict_doubt(d, MESSAGE(DOUBT_NOT_AT_REST, .step = to_u64(onset), .limit = to_u64(ceil(needed / unit) * unit),
                             .inner = &rose));
}

void verdict_settle(struct diagnosis *d)
{
    if (!d->why.kind && d->blind_spots.count) d->why = MESSAGE(REASON_BLIND_SPOTS);
    if (!d->why.kind && diagnosis_died(d)) d->why = MESSAGE(REASON_DIED);
    d->verdict = diagnosis_first(d, SEVERITY_LEAK) ? VERDICT_GROWING
                 : d->why.kind                     ? VERDICT_INCONCLUSIVE
                                                   : VERDICT_STEADY;
    if (d->verdict == VERDICT_GROWING) d->why = MESSAGE(MESSAGE_NONE);
    wording_apply(d, NULL);
    diagnosis_sort(d);
}
