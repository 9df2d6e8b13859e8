/* hooks_piled.c: hooks or parameter groups that are registered again and again. */
#include "diagnose/causes/causes.h"

#include "diagnose/lines.h"

struct finding *cause_hooks_piled(const struct evidence *e, const struct contents *c)
{
    /* An optimizer's state grows because its groups do. */
    uint32_t piled = c->holder->vertex;
    for (uint32_t other = c->r->first_child[retention_parent(c->r, piled)]; other; other = c->r->next_sibling[other])
        if (str_is(retention_label(c->r, piled), "state") && str_is(retention_label(c->r, other), "param_groups") &&
            2 * retention_group(c->r, other)->length >= c->holder->course.rises)
            piled = other;
    const char *table = retention_label(c->r, piled);
    const struct rec_group *owner = retention_group(c->r, retention_parent(c->r, c->holder->vertex));
    /* These are PyTorch's own attributes, on its own classes or at the top of its modules. */
    bool is_torchs = owner->flags & (GROUP_MODULE | GROUP_OPTIMIZER | GROUP_TENSOR) || str_starts(table, "_global_");
    bool are_groups = owner->flags & GROUP_OPTIMIZER && str_is(table, "param_groups");
    if (!are_groups && !(is_torchs && table[0] == '_' && str_ends(table, "_hooks"))) return NULL;

    struct finding *finding = contents_finding(e, c, "hooks-piled", c->payload);
    const char *things = are_groups ? "parameter groups" : "hooks";
    finding->title = say(e, "%s pile up in `%s`", things, paths_short(c->r, piled));
    finding->is_structural = c->holder->shape == SHAPE_GROWING && c->holder->course.rises >= 8;
    lines_blame(e, finding, c->r, piled, c->made_site);
    finding->remark = "each call adds one more, and none is removed";
    finding_fact(e, finding, "holds", "%s: %s %s, and all that they refer to", BYTES(finding->bytes),
                 COUNT(retention_group(c->r, piled)->length), things);
    finding->fix = are_groups ? "add each group once, or remove finished ones from param_groups and state"
                              : "register the hook once, or call .remove() on its handle when done";
    if (!are_groups) finding->fix_reason = "every old hook also still runs, so steps get slower";
    return finding;
}
