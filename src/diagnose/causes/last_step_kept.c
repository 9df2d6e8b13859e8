/* last_step_kept.c: a name that still holds the last step's tensors at a fatal peak. */
#include "diagnose/causes/causes.h"

#include "diagnose/anatomy.h"
#include "diagnose/lines.h"
#include "diagnose/rewrite.h"

void cause_last_step_kept(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    const struct rec_part *parts = trace_parts(e->trace, anatomy), *largest = NULL;
    for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++)
        if (part->category == CATEGORY_REMAINS && part->holder && (!largest || part->at_peak > largest->at_peak))
            largest = part;
    struct sighting holder = anatomy_find_holder(e, anatomy, largest ? largest->holder : 0);
    uint64_t bytes = holder.r ? holder.r->subtree[holder.vertex].tensor_bytes : 0;
    if (!largest || !holder.r || bytes < anatomy->bytes / 20) return;
    vec_each (finding, &e->out->findings)
        if (finding->severity != SEVERITY_NOTE && 2 * finding->bytes >= bytes) return;

    const char *name = paths_short(holder.r, holder.vertex);
    bool has_history = holder.r->subtree[holder.vertex].with_history;
    struct finding *finding = finding_add(e, SEVERITY_WASTE, has_history ? "graph-stored" : "tensors-stored");
    finding_trace_holders(e, finding, holder.r, holder.vertex, holder.vertex);
    finding->bytes = bytes;
    finding->device = evidence_device(e, anatomy->device);
    finding->title =
        say(e, "`%s` still holds %s from an earlier step while this one makes its own", name, BYTES(bytes));
    lines_blame(e, finding, holder.r, holder.vertex, largest->site);
    finding->allocated_at = evidence_location(e, largest->site);
    finding->remark = "a name keeps its old value until the new one is complete";
    finding->fix = rewrite_is_target(name) ? say(e, "del %s", name) : say(e, "let go of `%s`", name);
    finding->fix_reason = "once the step is done with it; or move the step's body into a function";
}
