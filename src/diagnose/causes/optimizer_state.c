/* optimizer_state.c: the note for the jump that the first backward pass and the first step make. */
#include "diagnose/causes/causes.h"

void cause_optimizer_state(const struct evidence *e)
{
    const struct retention *first = NULL;
    EACH_CENSUS (r, e)
        if (evidence_is_step(e, r) && r->census->head.step <= 2) first = r;
    if (!first || e->clock != CLOCK_OPTIMIZER) return;
    const struct amounts *all = &first->subtree[0];
    uint32_t optimizer = 0;
    for (uint32_t v = 1; v < first->size; v++)
        if (retention_group(first, v)->flags & GROUP_OPTIMIZER &&
            (!optimizer || first->subtree[v].state_bytes >= first->subtree[optimizer].state_bytes))
            optimizer = v;
    if (!optimizer || all->gradient_bytes + all->state_bytes < 100 * KB) return;

    /* A watch that began in the middle of training saw no jump. What predates a watch has an age, but no line. */
    for (uint32_t v = 1; v < first->size; v++) {
        const struct rec_group *group = retention_group(first, v);
        if (group->oldest && !group->made_site &&
            (all->state_bytes ? group->own.state_bytes : group->own.parameter_bytes))
            return;
    }

    struct finding *note = finding_add(e, SEVERITY_NOTE, "optimizer-state");
    note->bytes = all->gradient_bytes + all->state_bytes;
    finding_trace_holders(e, note, first, optimizer, optimizer);
    note->holder_count = 1;
    const char *name = retention_group(first, retention_root(first, optimizer))->flags & GROUP_NAMED &&
                               !retention_parent(first, optimizer)
                           ? retention_label(first, optimizer)
                           : "optimizer";
    if (!all->state_bytes) {
        note->title =
            say(e, "the jump in the first step is no leak: %s of gradients, made once", BYTES(all->gradient_bytes));
        note->fix = say(e, "%s.zero_grad() frees them", name);
        return;
    }
    note->title = say(e, "the jump in the first step is no leak: %s of gradients and %s of %s's state, made once",
                      BYTES(all->gradient_bytes), BYTES(all->state_bytes), retention_type(first, optimizer));
    note->fix = say(e, "after training, `%s.zero_grad()` frees the gradients and `del %s` the state", name, name);
}
