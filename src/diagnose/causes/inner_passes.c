/* inner_passes.c: a run that dies before its optimizer's first step, when every backward pass so far has made a graph
 * for an outer one, as in meta-learning. Those passes were no steps, and the sum that grew with them needs its history.
 */
#include "diagnose/causes/rule.h"

#include "diagnose/moment.h"

void cause_inner_passes(const struct evidence *e)
{
    if (!moment_awaits_outer_pass(e)) return;
    vec_each (finding, &e->out->findings) {
        if (finding->severity != SEVERITY_LEAK || !cause_is_graph(finding->cause) || !finding->what.name) continue;
        struct location outer = lines_with_words(e, finding->what.name, "backward", &finding->kept_at);
        if (!outer.file) continue;
        finding->what = MESSAGE(FINDING_INNER_PASSES, .name = finding->what.name, .device = finding->what.device,
                                .bytes = finding->bytes);
        finding->cause = CAUSE_GRAPH_ACCUMULATED;
        finding->severity = SEVERITY_WASTE;
        finding->saving = finding->bytes;
        finding->bytes_per_step = 0;
        finding->remedy = MESSAGE(MESSAGE_NONE);
        finding->detail_count = 0;
        finding_detail(e, finding, MESSAGE(DETAIL_DO_NOT_DETACH, .at = location_name(e->arena, &outer)));
    }
}
