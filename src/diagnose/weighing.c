/* weighing.c: the load of a job, from the anatomy of its peak. Where the run died, it adds what was still to come. */
#include "diagnose/anatomy.h"
#include "diagnose/modules.h"
#include "diagnose/source.h"

static bool is_list(const char *type)
{
    return str_is(type, "Sequential") || str_is(type, "ModuleList");
}

static bool is_of_loss(const struct evidence *e, const struct rec_part *part)
{
    const struct rec_site *site = trace_site(e->trace, part->site);
    return str_ends(trace_string(e->trace, site->package_file), "/loss_utils.py") ||
           str_ends(trace_string(e->trace, site->library_file), "/loss_utils.py") ||
           str_is(trace_string(e->trace, site->library_function), "cross_entropy");
}

static enum portion portion_of_activation(const struct evidence *e, const struct rec_anatomy *anatomy,
                                          const struct rec_part *part)
{
    if (is_of_loss(e, part)) return PORTION_LOSS;
    struct module_chain chain = modules_chain(e, anatomy, part, true);
    size_t block = 1;
    while (block < chain.count && !is_list(chain.at[block - 1].type) && chain.at[block].copies < 2) block++;
    if (block >= chain.count) return PORTION_BATCH;
    /* A bare layer's output is the next one's input, so checkpointing each of those saves nothing. A few of them in a
     * list can be a block, as in a U-Net. */
    if (block > 1 && settings_fact(&e->out->settings, "unlike blocks") >= FEWEST_BLOCKS) return PORTION_BLOCKS;
    struct sighting module = anatomy_find(e, anatomy, part->module);
    if (block + 1 == chain.count && !(module.r && retention_group(module.r, module.vertex)->flags & GROUP_USER))
        return PORTION_BATCH;
    return strstr(vec_last(&chain)->type, "Attention") ? PORTION_ATTENTION : PORTION_BLOCKS;
}

/* What an evaluation has gathered so far is copied to be joined with one more batch, whatever that one's size. */
static bool is_joining(const struct evidence *e, uint64_t op, bool is_in_module)
{
    return e->out->activity == ACTIVITY_EVALUATION && !is_in_module && str_is(trace_string(e->trace, op), "cat");
}

static enum portion portion_of(const struct evidence *e, const struct rec_anatomy *anatomy, const struct rec_part *part)
{
    if (part->category > CATEGORY_STATE && is_joining(e, part->op, part->module || part->owner)) return PORTION_KEPT;
    switch (part->category) {
    case CATEGORY_PARAMETERS:
        return PORTION_WEIGHTS;
    case CATEGORY_GRADIENTS:
        return PORTION_GRADIENTS;
    case CATEGORY_STATE:
        return PORTION_STATE;
    case CATEGORY_KV_CACHE:
        return PORTION_BATCH;
    case CATEGORY_REMAINS:
        return PORTION_KEPT;
    case CATEGORY_INPUTS:
        return part->is_old ? PORTION_REST : PORTION_BATCH;
    case CATEGORY_ACTIVATIONS:
        return portion_of_activation(e, anatomy, part);
    case CATEGORY_TEMPORARIES:
        return part->phase == PHASE_OPTIMIZER ? PORTION_STEP : is_of_loss(e, part) ? PORTION_LOSS : PORTION_BATCH;
    default:
        return PORTION_REST;
    }
}

static uint64_t copy_lasting(uint64_t *to, const uint64_t *from)
{
    static const enum portion lasting[] = {PORTION_WEIGHTS, PORTION_STATE, PORTION_KEPT, PORTION_UNUSED, PORTION_REST};
    uint64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(lasting); i++) bytes += to[lasting[i]] = from[lasting[i]];
    return bytes;
}

/* Of a step whose peak came later, only the totals are known. */
static void infer_pass(struct load *load, const struct rec_anatomy *anatomy)
{
    uint64_t *pass = load->at[MOMENT_PASS];
    uint64_t lasting = copy_lasting(pass, load->at[MOMENT_STEP]) - (anatomy->step > 1 ? 0 : pass[PORTION_STATE]);
    uint64_t passing =
        excess(max_u64(anatomy->phase_peak[PHASE_FORWARD], anatomy->phase_peak[PHASE_BACKWARD]), lasting);
    uint64_t activations = excess(anatomy->after_forward, max_u64(anatomy->before_forward, lasting));
    pass[PORTION_GRADIENTS] = min_u64(excess(passing, activations), load->trainable);
    pass[PORTION_BLOCKS] = to_u64(MOST * (double)min_u64(activations, passing));
    pass[PORTION_BATCH] = excess(passing, pass[PORTION_GRADIENTS] + pass[PORTION_BLOCKS]);
}

static void infer_step(struct load *load, const struct rec_anatomy *anatomy)
{
    uint64_t *step = load->at[MOMENT_STEP];
    step[PORTION_GRADIENTS] = load->trainable;
    copy_lasting(step, load->at[MOMENT_PASS]);
    step[PORTION_KEPT] = 0;
    uint64_t measured = anatomy->phase_peak[PHASE_OPTIMIZER];
    step[PORTION_STEP] = excess(measured, load_bytes(load, MOMENT_STEP));
    if (measured) step[PORTION_GRADIENTS] -= min_u64(load->trainable, excess(load_bytes(load, MOMENT_STEP), measured));
}

static void add_what_was_to_come(struct load *load, const struct evidence *e, const struct rec_anatomy *anatomy)
{
    const struct settings *settings = &e->out->settings;
    uint64_t *at = load->at[load->highest], *step = load->at[MOMENT_STEP];
    at[load->highest == MOMENT_STEP                                     ? PORTION_STEP
       : is_joining(e, anatomy->requested_op, anatomy->requested_owner) ? PORTION_KEPT
       : at[PORTION_LOSS]                                               ? PORTION_LOSS
                                                                        : PORTION_BATCH] += anatomy->requested;
    /* The blocks that the pass had not reached would have taken as much as the others. */
    const struct stack *stack = &e->out->peak.stack;
    if (load->highest == MOMENT_PASS && anatomy->phase == PHASE_FORWARD && stack->active > 1 && !at[PORTION_LOSS])
        for (enum portion portion = PORTION_BLOCKS; portion <= PORTION_ATTENTION; portion++)
            at[portion] += to_u64((double)min_u64(at[portion], stack->activations) *
                                  (double)excess(stack->copies, stack->active) / (double)stack->active);
    if (!load_bytes(load, MOMENT_STEP)) return;
    uint64_t state = to_u64((double)settings_fact(settings, "buffers") * (double)load->trainable);
    if (anatomy->step <= 1 && state > step[PORTION_STATE]) {
        if (load->highest == MOMENT_STEP) step[PORTION_STEP] -= anatomy->requested;
        step[PORTION_STATE] = state;
        if (load_bytes(load, MOMENT_PASS)) load->at[MOMENT_PASS][PORTION_STATE] = state;
    }
    /* On a GPU, PyTorch's default is to update all the weights at once. */
    const struct setting *fused = settings_for(settings, KNOB_FUSED_STEP);
    if (anatomy->device && state && fused && fused->advice[0])
        step[PORTION_STEP] = max_u64(step[PORTION_STEP], load->trainable);
}

/* What the tensors may take: all that the allocator could have, and less than it failed to get. */
static void find_room(const struct evidence *e, const struct rec_anatomy *anatomy, struct peak *peak)
{
    bool has_failed = anatomy->kind == ANATOMY_OUT_OF_MEMORY;
    if (!anatomy->device) {
        bool is_known = anatomy->resident && e->trace->process.memory_limit;
        peak->tensor_room =
            is_known ? excess(e->trace->process.memory_limit, excess(anatomy->resident, anatomy->bytes)) : 0;
        if (has_failed && (!is_known || peak->tensor_room > anatomy->bytes + anatomy->requested))
            peak->tensor_room = anatomy->bytes;
        return;
    }
    const struct rec_device *failed = NULL;
    peak->tensor_room = rec_device_room(trace_driver_reading(e->trace, anatomy->device));
    vec_each (device, &e->trace->devices)
        if (device->device == anatomy->device && device->failures && has_failed) failed = device;
    if (!failed) return;
    if (!peak->tensor_room || peak->tensor_room > failed->failed_reserved + failed->failed_request)
        peak->tensor_room = failed->failed_reserved;
    peak->stranded = excess(failed->failed_reserved, failed->failed_allocated);
}

static bool is_evaluation(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    const struct settings *settings = &e->out->settings;
    if (anatomy->phase != PHASE_FORWARD) return false;
    if (e->out->activity == ACTIVITY_EVALUATION) return true;
    /* A pipeline's models need not be in eval mode. */
    if (e->out->activity == ACTIVITY_GENERATION && !e->trace->backwards.count && !settings_fact(settings, "trainable"))
        return true;
    if (!settings->count) return 2 * anatomy->evaluation_bytes > e->out->peak.parts[CATEGORY_ACTIVATIONS];
    if (settings_mode_is(settings, "evaluation")) return anatomy->kind != ANATOMY_STEP;
    return settings_mode_is(settings, "inference") && !e->trace->backwards.count;
}

/* A loop that only adds to a graph is one long step, and what it has kept on the way is no batch. */
static void set_leaks_apart(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t *at)
{
    const struct peak *peak = &e->out->peak;
    uint64_t leaked = 0;
    vec_each (finding, &e->out->findings)
        if (finding->severity == SEVERITY_LEAK && str_is(finding->device, peak->device)) leaked += finding->bytes;
    leaked = min_u64(at[PORTION_BATCH], excess(leaked, at[PORTION_KEPT] + peak->parts[CATEGORY_ACTIVATIONS]));
    leaked = min_u64(leaked, excess(peak->parts[CATEGORY_INPUTS], anatomy_old_bytes(e, anatomy, CATEGORY_INPUTS)));
    at[PORTION_BATCH] -= leaked;
    at[PORTION_REST] += leaked;
}

/* A sum or a list that keeps the graph of each batch has as much in the end, however small they are. */
static void set_unused_graphs_apart(const struct evidence *e, uint64_t *at)
{
    static const enum portion sources[] = {PORTION_KEPT, PORTION_BLOCKS, PORTION_ATTENTION, PORTION_BATCH};
    uint64_t unused = 0, all = 0;
    for (size_t i = 0; i < COUNT_OF(sources); i++) all += at[sources[i]];
    vec_each (finding, &e->out->findings) {
        if (finding->cause != CAUSE_GRAPH_UNUSED || !finding->kept_at.file ||
            !str_is(finding->device, e->out->peak.device))
            continue;
        enum store store = source_split_store(source_body(finding->kept_at.statement)).kind;
        /* A leak has gone on since its last census. */
        if (finding->severity == SEVERITY_LEAK)
            unused += excess(all, to_u64(finding->bytes_per_step));
        else if (store == STORE_AUGMENT || store == STORE_CALL)
            unused += finding->saving;
    }
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        uint64_t taken = min_u64(at[sources[i]], unused - at[PORTION_UNUSED]);
        at[sources[i]] -= taken;
        at[PORTION_UNUSED] += taken;
    }
}

void weighing_fill(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    struct peak *peak = &e->out->peak;
    struct load *load = &peak->load;
    const struct settings *settings = &e->out->settings;
    load->highest = anatomy->phase == PHASE_OPTIMIZER ? MOMENT_STEP : MOMENT_PASS;
    uint64_t *at = load->at[load->highest];
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++)
        if (part->at_peak) at[portion_of(e, anatomy, part)] += part->at_peak;
    if (clock_is_loop(e->clock) && anatomy->device) set_leaks_apart(e, anatomy, at);
    set_unused_graphs_apart(e, at);
    for (enum portion portion = PORTION_BLOCKS; portion <= PORTION_BATCH; portion++) {
        uint64_t casts = portion == PORTION_LOSS ? 0 : min_u64(at[portion], peak->roles[ROLE_CAST] - at[PORTION_CASTS]);
        at[portion] -= casts;
        at[PORTION_CASTS] += casts;
    }
    /* While the loss's tensors are alive, a backward pass has got no further than the loss. */
    if (anatomy->phase == PHASE_BACKWARD && at[PORTION_LOSS]) {
        uint64_t temporaries = min_u64(at[PORTION_BATCH], peak->parts[CATEGORY_TEMPORARIES]);
        at[PORTION_LOSS] += temporaries;
        at[PORTION_BATCH] -= temporaries;
    }
    if (!anatomy->device)
        at[PORTION_QUEUED] = to_u64((double)settings_fact(settings, "queued") * (double)anatomy->batch_bytes);
    load->blocks = max_u64(settings_fact(settings, "blocks"), peak->stack.copies);
    load->trainable =
        max_u64(at[PORTION_GRADIENTS], min_u64(settings_fact(settings, "trainable"), at[PORTION_WEIGHTS]));
    load->ranks = settings_fact(settings, "ranks");
    load->accumulates = setting_number(settings_for(settings, KNOB_ACCUMULATION)) > 1;
    const struct setting *autocast = settings_for(settings, KNOB_AUTOCAST);
    load->has_autocast =
        peak->roles[ROLE_CAST] || (autocast && !autocast->advice[0] && !str_ends(autocast->value, "-true"));
    load->is_partial = anatomy->kind == ANATOMY_OUT_OF_MEMORY || diagnosis_died(e->out);

    if (load->highest == MOMENT_STEP)
        infer_pass(load, anatomy);
    else if (load->trainable)
        infer_step(load, anatomy);
    if (is_evaluation(e, anatomy)) load_take_as_evaluation(load);
    if (anatomy->kind == ANATOMY_OUT_OF_MEMORY) add_what_was_to_come(load, e, anatomy);
    find_room(e, anatomy, peak);
}
