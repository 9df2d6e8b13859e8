#include "diagnose/particulars.h"

#include "base/util.h"
#include "diagnose/by_shape.h"
#include "diagnose/thresholds.h"

#define TILE_SHARE 0.25 /* of a picture that is too large to decode, at most */

static bool are_logits(const struct tensor *tensor)
{
    return tensor->module && str_ends(tensor->module, "lm_head") && tensor->category > CATEGORY_STATE;
}

/* generate() does so already, and a loss needs them all. */
static struct remedy last_logits(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    const struct tensor *logits = are_logits(&peak->request) ? &peak->request : NULL;
    vec_each (tensor, &peak->largest)
        if (!logits && are_logits(tensor)) logits = tensor;
    if (!logits || peak->load.highest != MOMENT_EVALUATION || d->activity == ACTIVITY_GENERATION ||
        peak->load.at[MOMENT_EVALUATION][PORTION_LOSS] || !settings_named(&d->settings, "transformers", true))
        return (struct remedy){0};
    return (struct remedy){MESSAGE(LOWER_BY_LAST_LOGITS), logits->bytes};
}

static uint64_t joined_by_trainer(const struct tensor *tensor)
{
    /* Its label smoother is in the same file. */
    bool is_joined = tensor->op && (str_starts(tensor->op, "cat") || strstr(tensor->op, "full")) && tensor->at &&
                     strstr(tensor->at, "transformers/trainer_pt_utils.py") && tensor->shape.rank > 2;
    return is_joined ? tensor->bytes * max_u64(tensor->count, 1) : 0;
}

static struct remedy gathered_logits(const struct diagnosis *d)
{
    uint64_t bytes = joined_by_trainer(&d->peak.request);
    vec_each (tensor, &d->peak.largest) bytes += joined_by_trainer(tensor);
    uint64_t all = load_saving(&d->peak.load, (struct plan){.turns[KNOB_GATHERING] = 1});
    return (struct remedy){MESSAGE(LOWER_BY_REDUCED_LOGITS), bytes ? max_u64(bytes, all) : 0};
}

/* Where a graph is recorded, each slice's activations stay. */
static struct remedy autoencoder(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    if (!peak->autoencoder) return (struct remedy){0};
    if (2 * peak->saved_for_backward > peak->parts[CATEGORY_ACTIVATIONS]) {
        const struct setting *general = settings_for(&d->settings, KNOB_CHECKPOINTING);
        if (peak->load.highest != MOMENT_PASS || (general && general->advice[0])) return (struct remedy){0};
        return (struct remedy){MESSAGE(LOWER_BY_OWN_CHECKPOINTING, .name = peak->autoencoder),
                               load_saving(&peak->load, (struct plan){.turns[KNOB_DECODER_CHECKPOINTING] = 1}),
                               .is_unsure = true};
    }
    uint64_t pictures = peak->request.shape.sizes[0];
    struct plan plan = {.turns[KNOB_SLICING] = pictures > 1 ? 1 / (double)pictures : TILE_SHARE};
    return (struct remedy){MESSAGE(LOWER_BY_SLICING, .name = peak->autoencoder, .flag = pictures > 1),
                           load_saving(&peak->load, plan), .is_unsure = true};
}

/* A rank's gradients are no larger than its shard of the weights, but for the block that the pass is in. */
static struct remedy unsharded_gradients(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    uint64_t gradients = peak->load.at[peak->load.highest][PORTION_GRADIENTS], shard = peak->parts[CATEGORY_PARAMETERS];
    if (peak->load.ranks < 2 || !peak->roles[ROLE_GATHERED] || !EXCEEDS(gradients, OVERDUE, shard))
        return (struct remedy){0};
    bool has_accelerate = settings_named(&d->settings, "accelerate", true);
    return (struct remedy){MESSAGE(LOWER_BY_REDUCING_EACH_PASS, .flag = has_accelerate), gradients - shard};
}

static struct remedy cached_loss(const struct diagnosis *d)
{
    enum { MINI_BATCH = 32 };
    const struct setting *loss = settings_named(&d->settings, "loss", false);
    uint64_t batch = setting_number(settings_for(&d->settings, KNOB_BATCH));
    if (!loss || batch <= MINI_BATCH) return (struct remedy){0};
    struct plan plan = {.turns[KNOB_BATCH] = MINI_BATCH / (double)batch};
    return (struct remedy){MESSAGE(LOWER_BY_CACHED_LOSS, .name = loss->value), load_saving(&d->peak.load, plan)};
}

static struct remedy reference_model(const struct diagnosis *d)
{
    const struct setting *precomputes = settings_named(&d->settings, "DPOConfig.precompute_ref_log_probs", false);
    uint64_t model = settings_fact(&d->settings, "model.bytes");
    if (!precomputes || !str_is(precomputes->value, "False") ||
        !REACHES(d->peak.parts[CATEGORY_PARAMETERS], NEARLY_ALL, 2 * model))
        return (struct remedy){0};
    return (struct remedy){MESSAGE(LOWER_BY_PRECOMPUTING), model};
}

static uint64_t embedding_bytes(const struct branch *branch)
{
    if (str_is(branch->type, "Embedding") || str_is(branch->type, "EmbeddingBag"))
        return branch->parts[CATEGORY_PARAMETERS];
    uint64_t bytes = 0;
    for (const struct branch *child = branch->first; child; child = child->next) bytes += embedding_bytes(child);
    return bytes;
}

static struct remedy sparse_gradients(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    uint64_t tables = peak->tree.first ? embedding_bytes(&peak->tree) : 0;
    if (!REACHES(tables, MOST, peak->parts[CATEGORY_PARAMETERS])) return (struct remedy){0};
    uint64_t refused = peak->moment.phase == PHASE_BACKWARD ? peak->moment.requested : 0;
    uint64_t gradients = peak->load.at[peak->load.highest][PORTION_GRADIENTS] + refused;
    return (struct remedy){MESSAGE(LOWER_BY_SPARSE_GRADIENTS), min_u64(tables, gradients)};
}

/* Before any step, the user's own line moves a tensor to the device that is too large for a batch or a weight. */
static struct remedy data_on_host(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    const struct tensor *request = &peak->request;
    bool is_moved_by_user =
        request->op && str_starts(request->op, "to") && request->at && peak->where && str_is(request->at, peak->where);
    if (!peak->moment.device || d->activity != ACTIVITY_SETUP || !is_moved_by_user ||
        !REACHES(request->bytes, MAIN_SHARE, load_peak(&peak->load)))
        return (struct remedy){0};
    return (struct remedy){MESSAGE(LOWER_BY_DATA_ON_HOST, .at = peak->where), request->bytes};
}

static bool is_attention_map(const struct tensor *tensor)
{
    enum { LEAST_LENGTH = 512 };
    const uint64_t *end = tensor->shape.sizes + tensor->shape.rank;
    return tensor->shape.rank > 2 && end[-1] == end[-2] && end[-1] >= LEAST_LENGTH && tensor->module &&
           (strcasestr(tensor->module, "attn") || strcasestr(tensor->module, "attention"));
}

/* Where no setting chooses the kernel. The program may want the maps. */
static struct remedy written_out_attention(const struct diagnosis *d)
{
    const struct tensor *map = is_attention_map(&d->peak.request) ? &d->peak.request : NULL;
    uint64_t bytes = map ? map->bytes : 0;
    vec_each (tensor, &d->peak.largest) {
        if (!is_attention_map(tensor)) continue;
        bytes += tensor->bytes * max_u64(tensor->count, 1);
        map = tensor;
    }
    if (!map || settings_for(&d->settings, KNOB_ATTENTION)) return (struct remedy){0};
    bool is_diffusers = map->at && strstr(map->at, "diffusers/models/attention_processor.py");
    return (struct remedy){MESSAGE(LOWER_BY_FUSED_ATTENTION, .at = map->at, .flag = is_diffusers),
                           max_u64(bytes, load_saving(&d->peak.load, (struct plan){.turns[KNOB_ATTENTION] = 1})),
                           .is_unsure = true};
}

/* They have a second copy, a gradient and the optimizer's state. */
static struct remedy saved_embeddings(const struct diagnosis *d)
{
    const struct load *load = &d->peak.load;
    const struct tensor *table = by_shape_dominant_weight(&d->peak);
    if (!table || !table->module || !strstr(table->module, "modules_to_save")) return (struct remedy){0};
    uint64_t bytes =
        load->trainable + load->at[load->highest][PORTION_GRADIENTS] + load->at[load->highest][PORTION_STATE];
    return (struct remedy){MESSAGE(LOWER_BY_TRAINABLE_TOKENS), bytes, knob_row(KNOB_AUTOCAST)->harm, .is_unsure = true};
}

static struct remedy single_shard(const struct diagnosis *d)
{
    const struct load *load = &d->peak.load;
    if (settings_fact(&d->settings, "sharded units") != 1 || load->blocks < 2 || load->ranks < 2)
        return (struct remedy){0};
    uint64_t whole = load->at[load->highest][PORTION_WEIGHTS] * load->ranks;
    return (struct remedy){MESSAGE(LOWER_BY_SHARDING_BLOCKS), min_u64(whole, to_u64(MOST * (double)load_peak(load))),
                           .is_unsure = true};
}

static const struct branch *unoptimized_model(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    const struct setting *kind = settings_named(&d->settings, "unoptimized model", false);
    if (!kind || peak->load.highest != MOMENT_PASS || !peak_is_recorded(peak)) return NULL;
    /* Under no_grad, only one of its blocks would have activations. */
    for (const struct branch *model = peak->tree.first; model; model = model->next)
        if (str_is(model->type, kind->value) &&
            REACHES(model->parts[CATEGORY_ACTIVATIONS], MAIN_SHARE, peak->moment.bytes))
            return model;
    return NULL;
}

/* Where gradients pass through it to a model that is trained, most of its activations stay. */
struct remedy particulars_frozen_teacher(const struct diagnosis *d)
{
    const struct branch *model = unoptimized_model(d);
    if (!model) return (struct remedy){0};
    const uint64_t *at = d->peak.load.at[MOMENT_PASS];
    uint64_t others = excess(d->peak.parts[CATEGORY_ACTIVATIONS], model->parts[CATEGORY_ACTIVATIONS]);
    return (struct remedy){MESSAGE(LOWER_BY_FREEZING, .name = model->path),
                           excess(at[PORTION_BLOCKS] + at[PORTION_ATTENTION], others), .is_unsure = true};
}

static struct remedy sharded_state(const struct diagnosis *d)
{
    const struct load *load = &d->peak.load;
    const struct setting *parallelism = settings_named(&d->settings, "parallelism", false);
    const struct setting *optimizer = settings_named(&d->settings, "optimizer", false);
    /* A trainer makes its own optimizer. */
    if (!parallelism || !str_is(parallelism->value, "DDP") || !optimizer || !optimizer->advice[0] || load->ranks < 2)
        return (struct remedy){0};
    return (struct remedy){MESSAGE(LOWER_BY_SHARDED_STATE, .name = optimizer->value),
                           load->at[load->highest][PORTION_STATE] / load->ranks * (load->ranks - 1)};
}

struct particulars particulars_find(const struct diagnosis *d)
{
    static struct remedy (*const finders[])(const struct diagnosis *) = {last_logits,
                                                                         gathered_logits,
                                                                         autoencoder,
                                                                         sparse_gradients,
                                                                         unsharded_gradients,
                                                                         cached_loss,
                                                                         reference_model,
                                                                         data_on_host,
                                                                         written_out_attention,
                                                                         saved_embeddings,
                                                                         single_shard,
                                                                         sharded_state,
                                                                         by_shape_in_chunks,
                                                                         particulars_frozen_teacher,
                                                                         by_shape_broadcast,
                                                                         by_shape_long_samples,
                                                                         by_shape_recorded_preview,
                                                                         by_shape_wide_layer};
    _Static_assert(COUNT_OF(finders) <= MAX_PARTICULARS, "each may find one");
    struct particulars found = {0};
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        found.at[found.count] = finders[i](d);
        found.count += found.at[found.count].saved != 0;
    }
    return found;
}
