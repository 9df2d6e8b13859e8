/* cudnn_plans.c: the plans that cuDNN makes for new shapes. They come in bursts and level off, so the host's total
 * often shows no leak while they take gigabytes. */
#include "diagnose/causes/rule.h"
#include "diagnose/natives.h"

void cause_cudnn_plans(const struct evidence *e)
{
    const struct rec_native *caller = natives_heaviest(e);
    if (!caller || caller->site_bytes < BULK_BYTES || !natives_are_taken_by(e, caller, "cudnn")) return;
    struct message remedy = natives_remedy_for_plans(e, caller);
    bool is_told = false;
    vec_each (finding, &e->out->findings) {
        /* Each plan's kernels lie on the card. */
        if (finding->what.kind == FINDING_GROWS_OUTSIDE_PYTORCH && finding->bytes < caller->site_bytes)
            finding_advise(e, finding, remedy);
        is_told |= finding->what.kind == FINDING_NATIVE_CALLER;
    }
    if (is_told || caller->site_bytes < HUGE_BYTES) return;
    struct finding *note = finding_add(e, MESSAGE(FINDING_CUDNN_PLANS, .bytes = caller->site_bytes));
    note->kept_at = evidence_location(e, caller->site);
    finding_advise(e, note, remedy);
}
