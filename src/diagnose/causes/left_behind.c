/* left_behind.c: the optimizer and the plain attributes of a model that was dropped or moved. */
#include "diagnose/causes/rule.h"

static bool is_in_module(const struct retention *r, uint32_t vertex)
{
    for (; vertex; vertex = retention_parent(r, vertex))
        if (retention_group(r, vertex)->flags & GROUP_MODULE) return true;
    return false;
}

struct trainees {
    uint64_t device, state_device;
    bool are_in_a_module, has_parameters;
};

/* The optimizer's parameters are below it, or linked from below it, according to which path is the shorter. */
static struct trainees trainees_of(const struct retention *r, uint32_t optimizer)
{
    struct trainees found = {0};
    for (uint32_t v = optimizer; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        if (!retention_is_within(r, v, optimizer)) continue;
        if (group->own.state_bytes > LEAST_NOTE_BYTES) found.state_device = group->device;
        if (group->own.parameter_bytes) found.device = group->device;
        found.has_parameters = found.has_parameters || group->own.parameter_bytes;
    }
    for (uint64_t i = 0; i < r->census->head.links; i++) {
        uint32_t from = (uint32_t)r->census->links[i].from + 1, to = (uint32_t)r->census->links[i].to + 1;
        bool leaves = retention_is_within(r, from, optimizer), enters = retention_is_within(r, to, optimizer);
        if (leaves == enters || !(retention_group(r, to)->flags & GROUP_PARAMETER)) continue;
        found.are_in_a_module = found.are_in_a_module || is_in_module(r, leaves ? to : from);
        found.device = retention_group(r, to)->device;
        found.has_parameters = true;
    }
    return found;
}

static bool is_stranded(const struct trainees *now)
{
    return now->has_parameters && (!now->are_in_a_module || (now->state_device && now->state_device != now->device));
}

static void report_optimizer(const struct evidence *e, const struct retention *r, uint32_t optimizer)
{
    struct trainees now = trainees_of(r, optimizer);
    const struct amounts *all = &r->subtree[optimizer];
    if (!is_stranded(&now) || all->tensor_bytes < NOTABLE_BYTES) return;
    bool was_in_use = false;
    uint64_t steps_stranded = 0;
    for (const struct retention *earlier = e->retentions; earlier < r; earlier++) {
        uint32_t same = retention_find(earlier, retention_group(r, optimizer)->key);
        struct trainees then = same ? trainees_of(earlier, same) : (struct trainees){0};
        was_in_use = was_in_use || (then.are_in_a_module && !is_stranded(&then));
        steps_stranded = is_stranded(&then) ? steps_stranded + evidence_is_step(e, earlier) : 0;
    }
    if (!was_in_use) return;

    struct message what = {now.are_in_a_module ? FINDING_STATE_NOT_MOVED : FINDING_OPTIMIZER_LEFT,
                           .name = paths_short(r, optimizer),
                           .part = evidence_device(e, now.device),
                           .device = evidence_device(e, now.state_device),
                           .bytes = now.are_in_a_module ? all->state_bytes : all->tensor_bytes,
                           .parameters = all->parameter_bytes,
                           .gradients = all->gradient_bytes,
                           .state = all->state_bytes};
    struct finding *finding = finding_add(e, what);
    finding_trace_holders(e, finding, r, optimizer, optimizer);
    bool lasts = steps_stranded >= 2 || e->out->ended == ENDED_OUT_OF_MEMORY;
    if (!lasts || all->tensor_bytes < LEAST_WASTE_BYTES || !REACHES(all->tensor_bytes, NOTABLE_SHARE, e->own_peak))
        return;
    finding->severity = SEVERITY_WASTE;
    lines_blame(e, finding, r, optimizer, 0);
}

/* Parameters and buffers lie one level down, in the module's tables, and .to() moves only those. */
static void report_attribute(const struct evidence *e, const struct retention *r, uint32_t tensor,
                             uint64_t parameters_device)
{
    const struct rec_group *group = retention_group(r, tensor);
    if (!(group->flags & GROUP_TENSOR) || group->edge != EDGE_ATTRIBUTE || !group->device || parameters_device ||
        !(retention_group(r, retention_parent(r, tensor))->flags & GROUP_MODULE) ||
        retention_bytes(r, tensor) < NOTABLE_BYTES)
        return;
    struct message what = {FINDING_ATTRIBUTE_NOT_MOVED, paths_short(r, tensor),
                           .device = evidence_device(e, group->device), .bytes = retention_bytes(r, tensor)};
    finding_trace_holders(e, finding_add(e, what), r, tensor, tensor);
}

void cause_left_behind(const struct evidence *e)
{
    /* The end of the program has the last word on globals, and the last step on locals. */
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e)
        if (!(candidate->census->head.flags & CENSUS_PARTIAL) && candidate->subtree[0].parameter_bytes) r = candidate;
    if (!r) return;
    uint64_t parameters_device = retention_parameters_device(r);
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        if (group->flags & GROUP_OPTIMIZER && group->count == 1 &&
            !(retention_group(r, retention_parent(r, v))->flags & GROUP_OPTIMIZER))
            report_optimizer(e, r, v);
        report_attribute(e, r, v, parameters_device);
    }
}
