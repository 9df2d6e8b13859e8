/* models_kept.c: finished models and optimizers that stay alive. */
#include "diagnose/causes/rule.h"
#include "diagnose/links.h"

/* The module of the nearest class above the holder that a package defines. */
static uint64_t package_of_owner(const struct contents *c)
{
    uint32_t at = c->holder->vertex;
    while (at && !retention_group(c->r, at)->module) at = retention_parent(c->r, at);
    return retention_group(c->r, at)->module;
}

struct finding *cause_models_kept(const struct evidence *e, const struct contents *c)
{
    if (c->holder->is_value || !contents_are_models(c)) return NULL;
    struct message what = {FINDING_MODELS, .type = c->flags & GROUP_OPTIMIZER ? "optimizer" : "model",
                           .parameters = c->all->parameter_bytes, .gradients = c->all->gradient_bytes,
                           .state = c->all->state_bytes};
    if (paths_is_module_table(c->r, c->holder->vertex)) {
        what.kind = FINDING_SUBMODULES;
        what.name = paths_short(c->r, retention_parent(c->r, c->holder->vertex));
    }
    struct finding *finding = contents_finding(e, c, what, c->element);
    lines_blame(e, finding, c->r, c->holder->vertex, c->made_site);
    uint32_t owner = retention_parent(c->r, c->holder->vertex);
    if (str_is(retention_type(c->r, owner), "Accelerator"))
        finding_advise(e, finding, MESSAGE(REMEDY_FREE_ACCELERATOR, .name = paths_short(c->r, owner)));
    else if (str_starts(trace_string(e->trace, package_of_owner(c)), "peft."))
        finding_advise(e, finding, MESSAGE(REMEDY_DELETE_ADAPTER));
    else if (contents_lie_in(c, "_lru_cache_wrapper"))
        finding_advise(e, finding, MESSAGE(REMEDY_BOUND_CACHE, .name = c->name));
    else
        finding_advise(e, finding, MESSAGE(contents_owners_remedy(c), .name = c->name));
    links_explain(e, c, finding);
    return finding;
}
