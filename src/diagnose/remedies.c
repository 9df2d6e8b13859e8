/* remedies.c: what would lower the peak, each with the bytes that it would have saved in this run. */
#include "diagnose/anatomy.h"

/* The outermost Sequential or ModuleList above the module, and its child on the way there. */
static uint32_t stack_of(const struct retention *r, uint32_t module, uint32_t *block)
{
    uint32_t stack = 0, below = module;
    for (uint32_t at = retention_parent(r, module); at; at = retention_parent(r, at)) {
        if (!(retention_group(r, at)->flags & GROUP_MODULE)) continue;
        if (str_is(retention_type(r, at), "Sequential") || str_is(retention_type(r, at), "ModuleList")) {
            stack = at;
            *block = below;
        }
        below = at;
    }
    return stack;
}

/* A checkpointed block keeps only its input, and is run again in backward: one block's activations stay. */
static void add_checkpointing(const struct evidence *e, const struct rec_anatomy *anatomy, struct sized_texts *remedies)
{
    struct sized_texts stacks = anatomy_new_list(e, anatomy), blocks = anatomy_new_list(e, anatomy);
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++) {
        struct sighting module = anatomy_find(e, anatomy, part->category == CATEGORY_ACTIVATIONS ? part->module : 0);
        uint32_t block = 0, stack = module.r ? stack_of(module.r, module.vertex, &block) : 0;
        /* A bare layer's output is the next one's input, so checkpointing each of those saves nothing. */
        if (!stack || (block == module.vertex && !(retention_group(module.r, block)->flags & GROUP_USER))) continue;
        sized_add(&stacks, (struct sized_text){part->at_peak, paths_full(module.r, stack)});
        sized_add(&blocks, (struct sized_text){part->at_peak, paths_full(module.r, block)});
    }
    sized_sort(&stacks);
    sized_sort(&blocks);
    if (blocks.count > 1)
        anatomy_list(e, remedies, MESSAGE(LOWER_BY_CHECKPOINTS, .name = stacks.at->text),
                     excess(stacks.at->bytes, blocks.at->bytes));
}

static uint64_t add_findings(const struct evidence *e, const struct peak *peak, struct sized_texts *remedies)
{
    uint64_t in_activations = 0, remains = peak->parts[CATEGORY_REMAINS];
    vec_each (finding, &e->out->findings) {
        if (finding->severity == SEVERITY_NOTE || !finding->fix || !str_is(finding->device, peak->device) ||
            finding->cause == CAUSE_NATIVE_GROWTH || finding->cause == CAUSE_HEAP_FRAGMENTED)
            continue;
        /* A leak has gone on since its last census. */
        double since = finding->step ? (double)excess(peak->moment.step, finding->step + 1) : 0;
        uint64_t saved = finding->saving ? finding->saving : finding->bytes + to_u64(since * finding->bytes_per_step);
        uint64_t of_remains = min_u64(saved, remains);
        uint64_t of_activations =
            finding->saving ? min_u64(saved - of_remains, peak->parts[CATEGORY_ACTIVATIONS] - in_activations) : 0;
        remains -= of_remains;
        in_activations += of_activations;
        const char *at = finding->kept_at.file ? location_name(e->arena, &finding->kept_at) : NULL;
        anatomy_list(e, remedies, MESSAGE(LOWER_BY_FIX, .at = at, .inner = finding_remedy(finding)),
                     of_remains + of_activations);
    }
    const struct sized_texts *holders = &peak->details[CATEGORY_REMAINS];
    if (holders->count && remains >= holders->at->bytes / 2)
        anatomy_list(e, remedies, MESSAGE(LOWER_BY_RELEASE, .inner = holders->at->message),
                     min_u64(remains, holders->at->bytes));
    return in_activations;
}

void remedies_rank(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    struct peak *peak = &e->out->peak;
    struct sized_texts all = anatomy_new_list(e, anatomy);
    uint64_t activations = peak->parts[CATEGORY_ACTIVATIONS], temporaries = peak->parts[CATEGORY_TEMPORARIES];
    activations -= add_findings(e, peak, &all);
    if (2 * anatomy->evaluation_bytes > activations)
        anatomy_list(e, &all, MESSAGE(LOWER_BY_NO_GRAD), anatomy->evaluation_bytes);
    else
        add_checkpointing(e, anatomy, &all);
    if (anatomy->phase == PHASE_OPTIMIZER) {
        anatomy_list(e, &all, MESSAGE(LOWER_BY_FUSED_STEP), temporaries);
    } else if (activations) {
        anatomy_list(e, &all, MESSAGE(LOWER_BY_HALF_BATCH), (activations + temporaries + anatomy->batch_bytes) / 2);
    }
    uint64_t stranded = 0;
    vec_each (device, &e->trace->devices)
        if (device->device == anatomy->device) stranded = excess(device->failed_reserved, device->failed_allocated);
    if (anatomy->kind == ANATOMY_OUT_OF_MEMORY && stranded >= anatomy->requested)
        anatomy_list(e, &all, MESSAGE(LOWER_BY_EXPANDABLE_SEGMENTS), stranded);
    if (anatomy->phase == PHASE_FORWARD && !anatomy->after_backward)
        anatomy_list(e, &all, MESSAGE(LOWER_BY_ZERO_GRAD), peak->parts[CATEGORY_GRADIENTS]);
    if (peak->parts[CATEGORY_STATE] > peak->parts[CATEGORY_PARAMETERS])
        anatomy_list(e, &all, MESSAGE(LOWER_BY_LEAN_OPTIMIZER),
                     peak->parts[CATEGORY_STATE] - peak->parts[CATEGORY_PARAMETERS]);
    uint64_t holes = anatomy->census && anatomy->census <= e->census_count
                         ? e->retentions[anatomy->census - 1].census->head.malloc_free
                         : 0;
    if (!anatomy->device && anatomy->kind != ANATOMY_STEP && EXCEEDS(holes, CLEAR_SHARE, anatomy->resident))
        anatomy_list(e, &all, MESSAGE(LOWER_BY_MMAP_THRESHOLD), holes);
    sized_sort(&all);
    while (all.count && !REACHES(vec_last(&all)->bytes, TINY_SHARE, anatomy->bytes)) all.count--;
    peak->remedies = all;
}
