/* beyond_ledger.c: what the kernel saw pile up, where no Python object was found to own it. */
#include "diagnose/causes/rule.h"

/* oneDNN maps pages for the code of each kernel that it keeps, which is less than the kernel's other memory. */
static bool add_to_kernels(const struct evidence *e, const struct beyond *beyond)
{
    vec_each (kernels, &e->out->findings) {
        if (kernels->remedy.kind != REMEDY_FIX_SHAPES || beyond->bytes.rate > kernels->bytes_per_step) continue;
        kernels->bytes += to_u64(beyond->bytes.risen);
        kernels->bytes_per_step += beyond->bytes.rate;
        finding_detail(e, kernels, MESSAGE(DETAIL_MACHINE_CODE, .bytes = to_u64(beyond->bytes.risen)));
        return true;
    }
    return false;
}

void cause_beyond_ledger(const struct evidence *e, struct rises *rises)
{
    const struct beyond *beyond = &rises->beyond;
    const struct handles *handles = &beyond->handles;
    bool has_handles = handles->risen && !beyond->handles_have_owner;
    /* Each thread's stack is a mapping. */
    bool are_stacks = handles->kind == HANDLE_THREADS && beyond->place == FINDING_MAPPED && !beyond->bytes_have_owner;
    bool is_leak = has_handles && (handles->risen >= HANDLES_LEAKED || are_stacks);
    struct finding *finding = is_leak ? finding_add_handles(e, handles) : NULL;
    if (finding) finding->kept_at = evidence_location(e, lines_that_opens(e, handles->kind));
    if (has_handles && !finding)
        verdict_doubt_rise(e->out, e->steps, handles_rose(handles),
                           fmax(0, (double)e->steps - (double)handles->risen / handles->per_step),
                           HANDLES_LEAKED / handles->per_step);
    vec_each (threads, &e->out->findings) {
        if (!rises->thread_rate || !threads->handles.risen) continue;
        threads->bytes_per_step += rises->thread_rate;
        finding_detail(e, threads, MESSAGE(DETAIL_THREADS_OWN, .each = to_u64(rises->thread_rate / handles->per_step)));
        break;
    }
    if (!beyond->place || beyond->bytes_have_owner) return;
    if (!finding && beyond->place == FINDING_MAPPED && add_to_kernels(e, beyond)) return;
    if (!finding) finding = finding_add(e, MESSAGE(beyond->place));
    finding->bytes = to_u64(beyond->bytes.risen);
    finding->bytes_per_step += beyond->bytes.rate;
    finding_detail(e, finding,
                   MESSAGE(DETAIL_BESIDE_MALLOC, .bytes = finding->bytes, .step = to_u64(beyond->bytes.onset)));
}
