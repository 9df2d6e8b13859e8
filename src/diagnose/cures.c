/* cures.c: what the findings keep at the peak, which their fixes would free. */
#include "diagnose/anatomy.h"

/* Its bytes are tensors' data, which may count as weights, state, a cache or inputs. */
static bool keeps_tensors(const struct finding *finding, const struct peak *peak)
{
    bool leaks_on_device = peak->moment.device && finding->severity == SEVERITY_LEAK;
    return !finding->saving &&
           (leaks_on_device || finding->cause == CAUSE_MODELS_KEPT || finding->cause == CAUSE_TENSORS_STORED);
}

static void add_findings(const struct evidence *e, const struct peak *peak, struct sized_texts *cures)
{
    uint64_t in_activations = 0, remains = peak->parts[CATEGORY_REMAINS];
    uint64_t others =
        excess(peak->moment.bytes, remains + peak->parts[CATEGORY_ACTIVATIONS] + peak->parts[CATEGORY_TEMPORARIES]);
    vec_each (finding, &e->out->findings) {
        if (finding->severity == SEVERITY_NOTE || !finding->fix || !str_is(finding->device, peak->device) ||
            finding->cause == CAUSE_NATIVE_GROWTH || finding->cause == CAUSE_HEAP_FRAGMENTED)
            continue;
        /* A leak has gone on since its last census. */
        double since = finding->step ? (double)excess(peak->moment.step, finding->step + 1) : 0;
        uint64_t saved = finding->saving ? finding->saving : finding->bytes + to_u64(since * finding->bytes_per_step);
        uint64_t of_remains = min_u64(saved, remains);
        uint64_t of_activations = finding->saving || finding->cause == CAUSE_GRAPH_UNUSED
                                      ? min_u64(saved - of_remains, peak->parts[CATEGORY_ACTIVATIONS] - in_activations)
                                      : 0;
        uint64_t too_late = to_u64((double)excess(finding->step, peak->moment.step) * finding->bytes_per_step);
        uint64_t of_others =
            keeps_tensors(finding, peak) ? min_u64(excess(saved, too_late + of_remains + of_activations), others) : 0;
        others -= of_others;
        remains -= of_remains;
        in_activations += of_activations;
        const char *at = finding->kept_at.file ? location_name(e->arena, &finding->kept_at) : NULL;
        anatomy_list(
            e, cures,
            MESSAGE(LOWER_BY_FIX, .at = at, .inner = finding_remedy(finding), .flag = finding->bytes_per_step > 0),
            of_remains + of_activations + of_others);
    }
    const struct sized_texts *holders = &peak->details[CATEGORY_REMAINS];
    if (holders->count && remains >= holders->at->bytes / 2)
        anatomy_list(e, cures, MESSAGE(LOWER_BY_RELEASE, .inner = holders->at->message),
                     min_u64(remains, holders->at->bytes));
}

void cures_list(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    struct peak *peak = &e->out->peak;
    struct sized_texts all = anatomy_new_list(e, anatomy);
    add_findings(e, peak, &all);
    const struct retention *r = evidence_census_of(e, anatomy);
    uint64_t holes = r ? r->census->head.malloc_free : 0;
    if (!anatomy->device && anatomy->kind != ANATOMY_STEP && EXCEEDS(holes, CLEAR_SHARE, anatomy->resident))
        anatomy_list(e, &all, MESSAGE(LOWER_BY_MMAP_THRESHOLD), holes);
    sized_sort(&all);
    while (all.count && !REACHES(vec_last(&all)->bytes, TINY_SHARE, anatomy->bytes)) all.count--;
    peak->cures = all;
}
