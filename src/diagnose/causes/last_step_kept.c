/* last_step_kept.c: a name that still holds the last step's tensors at a fatal peak. */
#include "diagnose/causes/rule.h"

#include "diagnose/anatomy.h"
#include "diagnose/source.h"

void cause_last_step_kept(const struct evidence *e)
{
    const struct rec_anatomy *anatomy = anatomy_of_peak(e);
    if (!anatomy || !diagnosis_died(e->out)) return;
    const struct rec_part *parts = trace_parts(e->trace, anatomy), *largest = NULL;
    for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++)
        if (part->category == CATEGORY_REMAINS && part->holder && (!largest || part->at_peak > largest->at_peak))
            largest = part;
    struct sighting holder = anatomy_find_holder(e, anatomy, largest ? largest->holder : 0);
    uint64_t bytes = holder.r ? holder.r->subtree[holder.vertex].tensor_bytes : 0;
    if (!largest || !holder.r || !REACHES(bytes, SMALL_SHARE, anatomy->bytes)) return;
    vec_each (finding, &e->out->findings)
        if (finding->severity != SEVERITY_NOTE && 2 * finding->bytes >= bytes) return;

    struct finding *finding = finding_add(e, MESSAGE(FINDING_LAST_STEP, .name = paths_short(holder.r, holder.vertex),
                                                     .device = evidence_device(e, anatomy->device), .bytes = bytes));
    if (holder.r->subtree[holder.vertex].with_history) finding->cause = CAUSE_GRAPH_STORED;
    finding_trace_holders(e, finding, holder.r, holder.vertex, holder.vertex);
    lines_blame(e, finding, holder.r, holder.vertex, largest->site);
    finding->allocated_at = evidence_location(e, largest->site);
    /* The next step reads what is added to, so it cannot be deleted. */
    enum store store =
        finding->kept_at.file ? source_split_store(source_body(finding->kept_at.statement)).kind : STORE_NONE;
    if (store == STORE_AUGMENT) e->out->findings.count--;
}
