/* threads_waiting.c: threads that pile up, each with data in the variables of its frames. */
#include "diagnose/causes/rule.h"

struct finding *cause_threads_waiting(const struct evidence *e, const struct contents *c)
{
    if (!c->holder->is_in_threads) return NULL;
    const struct rec_group *variable = retention_group(c->r, c->holder->vertex);
    struct message what = {FINDING_WAITING_THREADS, .part = trace_string(e->trace, variable->scope),
                           .count = variable->count};
    struct finding *finding = contents_finding(e, c, what, c->payload);
    if (2 * c->all->tensor_bytes < c->holder->bytes) finding->cause = CAUSE_OBJECTS_STORED;
    finding->reach = finding->release = NULL;
    lines_keep_at(e, finding, variable->code_site);
    if (!finding->kept_at.file) lines_blame(e, finding, c->r, c->holder->vertex, c->made_site);
    return finding;
}
