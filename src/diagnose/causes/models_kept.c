/* models_kept.c: finished models and optimizers that stay alive. */
#include "diagnose/causes/causes.h"

#include "diagnose/lines.h"

struct finding *cause_models_kept(const struct evidence *e, const struct contents *c)
{
    uint64_t trained = c->all->parameter_bytes + c->all->gradient_bytes + c->all->state_bytes;
    bool holds_models = c->flags & (GROUP_MODULE | GROUP_OPTIMIZER | GROUP_PARAMETER);
    if (c->holder->is_value || !holds_models || 2 * trained < c->all->tensor_bytes || !trained) return NULL;
    struct finding *finding = contents_finding(e, c, "models-kept", c->element);
    finding->title =
        say(e, "`%s` keeps every finished %s", c->name, c->flags & GROUP_OPTIMIZER ? "optimizer" : "model");
    lines_blame(e, finding, c->r, c->holder->vertex, c->made_site);
    finding->remark = "this adds one more, and the earlier ones stay";
    finding_fact(e, finding, "holds", "%s: %s of parameters, %s of gradients and %s of optimizer state",
                 BYTES(finding->bytes), BYTES(c->all->parameter_bytes), BYTES(c->all->gradient_bytes),
                 BYTES(c->all->state_bytes));
    uint32_t owner = retention_parent(c->r, c->holder->vertex);
    finding->fix =
        str_is(retention_type(c->r, owner), "Accelerator")
            ? say(e, "%s.free_memory()", paths_short(c->r, owner))
            : say(e, "drop each from `%s` when it is finished, or save it to disk and keep the path", c->name);
    if (str_ends(finding->fix, ")")) finding->fix_reason = "after each finished model";
    return finding;
}
