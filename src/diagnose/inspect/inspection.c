#include "diagnose/inspect/inspection.h"

#include "base/text.h"

enum keeper_kind inspection_kind(const struct retention *r, uint32_t root)
{
    const struct rec_group *group = retention_group(r, root);
    const char *label = retention_label(r, root);
    if (group->flags & GROUP_SESSION)
        return str_is(label, SESSION_SHELL) ? KEEPER_SHELL
               : str_starts(label, "sys.")  ? KEEPER_TRACEBACK
                                            : KEEPER_RESULTS;
    if (group->flags & GROUP_NAMED) return KEEPER_VARIABLE;
    return group->edge == EDGE_GARBAGE ? KEEPER_GARBAGE : group->edge == EDGE_NATIVE ? KEEPER_NATIVE : KEEPER_LIBRARY;
}

const char *inspection_remedy(const struct retention *r, enum keeper_kind kind)
{
    bool has_shell = false;
    for (uint32_t root = r->first_child[0]; root; root = r->next_sibling[root])
        has_shell = has_shell || inspection_kind(r, root) == KEEPER_SHELL;
    switch (kind) {
    case KEEPER_RESULTS:
        return has_shell ? "The notebook stores each cell's last value, and `del` does not reach IPython's copies. "
                           "`%caulk release` lets go of them all; a `;` at the end of a cell stores nothing."
                         : "The prompt stores the last value that it showed. Showing another replaces it.";
    case KEEPER_TRACEBACK:
        return has_shell ? "A traceback keeps the variables of every function that was running, until the next error. "
                           "`%caulk release` lets go of it, and of IPython's copies."
                         : "A traceback keeps the variables of every function that was running. "
                           "`sys.last_exc = sys.last_value = sys.last_traceback = None` lets go of it.";
    case KEEPER_SHELL:
        return "IPython has its own copies of past results and of the last traceback. `%caulk release` lets go of "
               "them.";
    case KEEPER_GARBAGE:
        return "What is unreachable lies in a cycle of references, and `gc.collect()` frees it.";
    default:
        return NULL;
    }
}

const char *inspection_describe(const struct evidence *e, const struct amounts *all)
{
    uint64_t saved = all->unused_bytes + all->retained_bytes, total = amounts_bytes(all);
    uint64_t known = all->parameter_bytes + all->gradient_bytes + all->state_bytes + saved;
    struct sized_text parts[] = {
        {all->parameter_bytes, "parameters"},
        {all->gradient_bytes, "gradients"},
        {all->state_bytes, "optimizer state"},
        {saved, "activations saved for backward"},
        {excess(all->tensor_bytes, known), known ? "other tensors" : "tensors"},
        {all->node_bytes, "graph nodes"},
        {all->array_bytes, "arrays and buffers"},
        {all->object_bytes, "Python objects"},
    };
    sort_in_place(parts, COUNT_OF(parts), sizeof *parts, sized_order);
    struct text text = {0};
    for (const struct sized_text *part = parts; part < parts + 3 && part->bytes && part->bytes >= total / 20; part++) {
        if (part->bytes >= total - total / 20)
            text_put(&text, part->text);
        else
            text_printf(&text, "%s%s of %s", text.count ? ", " : "", BYTES(part->bytes), part->text);
    }
    return arena_take(&e->out->arena, &text);
}

uint32_t inspection_descend(const struct evidence *e, uint32_t vertex, const char **made_at)
{
    const struct retention *r = e->retentions;
    uint64_t site = 0, whole = retention_bytes(r, vertex);
    for (;;) {
        if (retention_group(r, vertex)->made_site) site = retention_group(r, vertex)->made_site;
        uint32_t child = retention_heavy_child(r, vertex);
        if (!child || retention_bytes(r, child) < whole / 3) break;
        vertex = child;
    }
    *made_at = evidence_location(e, site).file ? evidence_where(e, site) : NULL;
    return vertex;
}

void inspection_free(struct inspection *inspection)
{
    vec_free(&inspection->advice);
    vec_free(&inspection->devices);
    vec_free(&inspection->holdings);
    vec_free(&inspection->routes);
    vec_free(&inspection->parts);
    vec_free(&inspection->sharers);
    diagnosis_free(&inspection->strings);
}
