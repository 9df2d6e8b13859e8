/* gradients_uncleared.c: the note for a loop that steps, and never clears its gradients. */
#include "diagnose/causes/rule.h"

/* A gradient that is zeroed in place looks the same in memory, so the source must be silent on the matter too. */
static bool source_clears_gradients(const struct evidence *e)
{
    vec_each (source, &e->trace->sources) {
        const char *text = trace_string(e->trace, source->text);
        if (strstr(text, "zero_grad") || strstr(text, ".zero_(") || strstr(text, ".grad = ") || strstr(text, ".grad."))
            return true;
    }
    return false;
}

void cause_gradients_uncleared(const struct evidence *e)
{
    const struct retention *r = evidence_last_step(e);
    if (!r || e->clock != CLOCK_OPTIMIZER || r->census->head.step <= WARM_UP_STEPS || !r->subtree[0].gradient_bytes)
        return;
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        if (group->edge == EDGE_GRAD && (!group->newest || group->newest + 2 > r->census->head.tick)) return;
    }
    /* Under a framework the step is not the user's own line, and neither would the clearing be. */
    struct location at = evidence_location(e, r->census->head.site);
    if (!at.file || !strstr(at.statement, ".step(") || source_clears_gradients(e)) return;
    struct finding *note = finding_add(e, MESSAGE(FINDING_UNCLEARED, .bytes = r->subtree[0].gradient_bytes));
    note->kept_at = at;
    note->is_always_shown = true;
}
