/* summed_terms.c: a sum of independent losses that is differentiated once, so that all their graphs are alive at the
 * same time. It is `graph-accumulated`, but the history is needed and must not be cut. */
#include "diagnose/causes/causes.h"

#include "diagnose/lines.h"
#include "diagnose/rewrite.h"

static uint32_t heaviest_graph(const struct retention *r)
{
    uint32_t best = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (retention_group(r, v)->own.unused_bytes > retention_group(r, best)->own.unused_bytes) best = v;
    return best;
}

/* For a run that died first: the line that would have differentiated the sum. */
static struct location find_backward_call(const struct evidence *e, uint64_t sum_site, const char *name)
{
    const struct rec_site *sum = trace_site(e->trace, sum_site);
    for (uint64_t line = sum->line; line < sum->line + 60; line++) {
        struct location at = evidence_line(e, sum->file, line, 0);
        if (at.file && strstr(at.statement, "backward(") && source_find_word(at.statement, name)) return at;
    }
    return (struct location){0};
}

bool cause_summed_terms(const struct evidence *e)
{
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e) {
        const struct rec_census *head = &candidate->census->head;
        bool counts = head->kind == CENSUS_BACKWARD || (e->out->ended != ENDED_EXIT && head->terms);
        /* What a backward pass has confirmed wins a near tie. */
        uint64_t bytes = head->terms_bytes + (head->kind == CENSUS_BACKWARD ? head->terms_bytes / 4 : 0);
        if (counts && (!r || bytes > r->census->head.terms_bytes + r->census->head.terms_bytes / 4)) r = candidate;
        if (counts && r->census->head.kind != CENSUS_BACKWARD && bytes > r->census->head.terms_bytes) r = candidate;
    }
    uint32_t graph = r ? heaviest_graph(r) : 0;
    if (!graph) return false;
    const struct rec_census *head = &r->census->head;
    uint64_t saving = excess(head->terms_bytes, head->largest_term_bytes);
    if (saving < 4 * MB || 3 * saving < e->tensor_peak) return false;

    uint32_t holder = retention_parent(r, graph);
    bool is_list = retention_group(r, holder)->edge == EDGE_ITEM, is_seen = head->kind == CENSUS_BACKWARD;
    if (is_list) holder = retention_parent(r, holder);
    struct location backward =
        is_seen ? evidence_location(e, head->site) : find_backward_call(e, head->sum_site, paths_last_name(r, holder));
    if (!backward.file) return false;
    const char *name = paths_short(r, holder);
    struct finding *finding = finding_add(e, SEVERITY_WASTE, "graph-accumulated");
    finding_trace_holders(e, finding, r, holder, graph);
    finding->is_structural = true;
    finding->bytes = head->terms_bytes;
    finding->saving = saving;
    finding->device = evidence_device(e, retention_group(r, graph)->device);
    finding->title = say(e, "`%s` holds %s graphs with their activations until backward", name, COUNT(head->terms));
    finding->kept_at = evidence_location(e, head->sum_site);
    if (is_list) lines_blame(e, finding, r, holder, head->sum_site);
    finding->allocated_at = evidence_location(e, retention_group(r, graph)->made_site);
    finding->remark = "each term brings its whole graph";
    finding_fact(e, finding, "holds", "%s of a peak of %s in tensors; one term needs %s", BYTES(head->terms_bytes),
                 BYTES(e->tensor_peak), BYTES(head->largest_term_bytes));
    finding_fact(
        e, finding, "note",
        "do not use .item() or .detach() here: the sum is differentiated at %s, and they would cut the gradient",
        location_name(e->arena, &backward));
    finding->fix = rewrite_as_backward(&e->out->arena, finding->kept_at.file ? finding->kept_at.statement : "");
    if (!finding->fix) finding->fix = "call backward() on each term, scaled as it is in the sum";
    finding->fix_reason = "and drop the sum and its backward call. Gradients add up in .grad, so they are the same";
    return !is_seen;
}
