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
        sized_add(&stacks, paths_full(module.r, stack), part->at_peak);
        sized_add(&blocks, paths_full(module.r, block), part->at_peak);
    }
    sized_sort(&stacks);
    sized_sort(&blocks);
    if (blocks.count > 1)
        sized_add(remedies,
                  say(e, "checkpoint the blocks of `%s` (torch.utils.checkpoint), at the cost of a second forward pass",
                      stacks.at->text),
                  excess(stacks.at->bytes, blocks.at->bytes));
}

static uint64_t add_findings(const struct evidence *e, const struct peak *peak, struct sized_texts *remedies)
{
    uint64_t in_activations = 0, remains = peak->parts[CATEGORY_REMAINS];
    vec_each (finding, &e->out->findings) {
        if (finding->severity == SEVERITY_NOTE || !finding->fix || !str_is(finding->device, peak->device) ||
            str_is(finding->cause, "native-growth") || str_is(finding->cause, "heap-fragmented"))
            continue;
        /* A leak has gone on since its last census. */
        double since = finding->step ? (double)excess(peak->moment.step, finding->step + 1) : 0;
        uint64_t saved = finding->saving ? finding->saving : finding->bytes + to_u64(since * finding->bytes_per_step);
        uint64_t of_remains = min_u64(saved, remains);
        uint64_t of_activations =
            finding->saving ? min_u64(saved - of_remains, peak->parts[CATEGORY_ACTIVATIONS] - in_activations) : 0;
        remains -= of_remains;
        in_activations += of_activations;
        sized_add(remedies,
                  finding->kept_at.file ? say(e, "%s: %s", location_name(e->arena, &finding->kept_at), finding->fix)
                                        : finding->fix,
                  of_remains + of_activations);
    }
    const struct sized_texts *holders = &peak->details[CATEGORY_REMAINS];
    if (holders->count && remains >= holders->at->bytes / 2)
        sized_add(remedies, say(e, "release what earlier steps left (%s)", holders->at->text),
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
        sized_add(&all, "run the evaluation under torch.no_grad(); model.eval() does not stop the recording",
                  anatomy->evaluation_bytes);
    else
        add_checkpointing(e, anatomy, &all);
    if (anatomy->phase == PHASE_OPTIMIZER) {
        sized_add(&all, "make the optimizer's step in place, with fused=True", temporaries);
    } else if (activations) {
        sized_add(&all, "halve the batch, and add up the gradients of two halves before each step",
                  (activations + temporaries + anatomy->batch_bytes) / 2);
    }
    uint64_t stranded = 0;
    vec_each (device, &e->trace->devices)
        if (device->device == anatomy->device) stranded = excess(device->failed_reserved, device->failed_allocated);
    if (anatomy->kind == ANATOMY_OUT_OF_MEMORY && stranded >= anatomy->requested)
        sized_add(&all,
                  "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True: this much is reserved and free, but in pieces",
                  stranded);
    if (anatomy->phase == PHASE_FORWARD && !anatomy->after_backward)
        sized_add(&all, "call zero_grad() before the forward pass, unless gradients are being added up",
                  peak->parts[CATEGORY_GRADIENTS]);
    if (peak->parts[CATEGORY_STATE] > peak->parts[CATEGORY_PARAMETERS])
        sized_add(&all, "use an optimizer with one buffer for each parameter or fewer, which changes the training",
                  peak->parts[CATEGORY_STATE] - peak->parts[CATEGORY_PARAMETERS]);
    uint64_t holes = anatomy->census && anatomy->census <= e->census_count
                         ? e->retentions[anatomy->census - 1].census->head.malloc_free
                         : 0;
    if (!anatomy->device && anatomy->kind != ANATOMY_STEP && holes > anatomy->resident / 5)
        sized_add(&all,
                  "run with MALLOC_MMAP_THRESHOLD_=131072: malloc holds this much free space that it could not reuse",
                  holes);
    sized_sort(&all);
    while (all.count && all.at[all.count - 1].bytes < anatomy->bytes / 50) all.count--;
    peak->remedies = all;
}
