/* optimizer_state.c: the note for the jump that the first backward pass and the first step make. */
#include "diagnose/causes/rule.h"

void cause_optimizer_state(const struct evidence *e)
{
    const struct retention *first = NULL;
    EACH_CENSUS (r, e)
        if (evidence_is_step(e, r) && r->census->head.step < WARM_UP_STEPS) first = r;
    if (!first || e->clock != CLOCK_OPTIMIZER) return;
    const struct amounts *all = &first->subtree[0];
    uint32_t optimizer = 0;
    for (uint32_t v = 1; v < first->size; v++)
        if (retention_group(first, v)->flags & GROUP_OPTIMIZER &&
            (!optimizer || first->subtree[v].state_bytes >= first->subtree[optimizer].state_bytes))
            optimizer = v;
    if (!optimizer || all->gradient_bytes + all->state_bytes < LEAST_NOTE_BYTES) return;

    /* A watch that began in the middle of training saw no jump. What predates a watch has an age, but no line. */
    for (uint32_t v = 1; v < first->size; v++) {
        const struct rec_group *group = retention_group(first, v);
        if (group->oldest && !group->made_site &&
            (all->state_bytes ? group->own.state_bytes : group->own.parameter_bytes))
            return;
    }

    bool is_named = retention_group(first, optimizer)->flags & GROUP_NAMED && !retention_parent(first, optimizer);
    struct message what = {FINDING_FIRST_STEP,
                           .name = is_named ? retention_label(first, optimizer) : "optimizer",
                           .type = retention_type(first, optimizer),
                           .bytes = all->gradient_bytes + all->state_bytes,
                           .gradients = all->gradient_bytes,
                           .state = all->state_bytes};
    finding_add_path(e, finding_add(e, what), first, optimizer);
}
