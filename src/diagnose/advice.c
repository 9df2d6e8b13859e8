#include "diagnose/advice.h"

#include <math.h>

#include "base/util.h"
#include "diagnose/by_shape.h"
#include "diagnose/particulars.h"
#include "diagnose/wording/wording.h"

enum { MOST_PARTS = 16 }; /* of a batch whose size is not known */

struct counsel {
    struct diagnosis *d;
    const struct load *load;
    uint64_t need;
    bool leaks; /* so that a knob only puts the end off */
    struct sized_texts list;
};

/* The allocator cannot use the last of the room, and what a run that died needed is only known to be at least so. */
static enum sufficiency sufficiency_of(const struct counsel *c, uint64_t left)
{
    uint64_t room = c->d->peak.tensor_room;
    if (!room || !diagnosis_died(c->d)) return SUFFICIENCY_UNASKED;
    if (left > room) return SUFFICIENCY_NOT_ENOUGH;
    /* A part of the cache that a simulation has seen is holes, which a smaller job has too. */
    double cache =
        c->d->simulation ? (double)excess(c->d->simulation->needed, c->need) / (double)max_u64(c->need, 1) : 0;
    double holes = fmax(SMALL_SHARE, fmin(cache, NOTABLE_SHARE));
    return c->load->is_partial || EXCEEDS(left, 1 - holes, room) ? SUFFICIENCY_PERHAPS : SUFFICIENCY_ENOUGH;
}

static void add(struct counsel *c, struct remedy remedy)
{
    struct arena *arena = &c->d->arena;
    struct message what = remedy.what;
    uint64_t saved = min_u64(remedy.saved, c->need);
    if (!what.kind || !saved || !REACHES(saved, TINY_SHARE, c->need)) return;
    enum sufficiency enough = sufficiency_of(c, c->need - saved);
    bool leaks = c->leaks && !remedy.ends_leak;
    if ((leaks || remedy.is_unsure) && enough == SUFFICIENCY_ENOUGH) enough = SUFFICIENCY_PERHAPS;
    if (leaks && enough != SUFFICIENCY_NOT_ENOUGH) what = MESSAGE(LOWER_FOR_A_WHILE, .inner = message_new(arena, what));
    c->list.at[c->list.count++] =
        (struct sized_text){saved, wording_of(arena, &what, NULL), message_new(arena, what), enough, remedy.harm};
}

static uint64_t predict(const struct counsel *c, struct plan plan)
{
    return load_predict(c->load, &(struct plan){0}, &plan);
}

static struct remedy remedy_by(const struct counsel *c, struct message what, struct plan plan, enum knob knob)
{
    const struct peak *peak = &c->d->peak;
    struct remedy remedy = {what, load_saving(c->load, plan), knob_row(knob)->harm};
    /* A model falls back to eager attention where its maps are asked for. */
    remedy.is_unsure = knob == KNOB_ATTENTION;
    /* A lean optimizer makes copies of each weight in turn, and keeps the whole state of an embedding table. */
    if (knob == KNOB_8_BIT_STATE || knob == KNOB_FACTORED_STATE) remedy.is_unsure = by_shape_dominant_weight(peak);
    if (knob == KNOB_NO_GRAD) remedy.ends_leak = c->load->at[c->load->highest][PORTION_UNUSED];
    if (knob != KNOB_CHECKPOINTING) return remedy;
    /* One of a U-Net's blocks may have most activations, and a teacher's are not checkpointed at all. */
    remedy.is_unsure = !peak->stack.path && settings_fact(&c->d->settings, "unlike blocks");
    remedy.saved = excess(remedy.saved, particulars_frozen_teacher(c->d).saved);
    return remedy;
}

static struct message in_words_of(const struct setting *setting, enum knob knob)
{
    if (!setting->advice[0]) return MESSAGE(MESSAGE_NONE);
    return MESSAGE(LOWER_BY_SETTING, .name = setting->advice, .type = setting->value, .part = setting->source,
                   .flag = knob_row(knob)->harm > 0);
}

/* `otherwise` serves where no setting has the knob: in a loop of the user's own, or in an older trace. */
static void add_switch(struct counsel *c, enum knob knob, struct message otherwise)
{
    const struct setting *setting = settings_for(&c->d->settings, knob);
    struct plan plan = {0};
    plan.turns[knob] = 1;
    add(c, remedy_by(c, setting ? in_words_of(setting, knob) : otherwise, plan, knob));
}

/* Where no setting gives the batch, only the model's input tells how far it can be divided. */
static void add_unnamed_batch(struct counsel *c, enum knob knob, struct plan plan)
{
    const struct tensor_shape *input = &c->d->peak.batch.shape;
    bool is_one_sample = input->rank > 1 && input->sizes[0] == 1;
    uint64_t parts = 2, most = input->rank && !is_one_sample ? min_u64(input->sizes[0], MOST_PARTS) : MOST_PARTS;
    if (is_one_sample) plan.turns[KNOB_ACCUMULATION] = 0;
    for (; 2 * parts <= most && sufficiency_of(c, predict(c, plan)) == SUFFICIENCY_NOT_ENOUGH; parts *= 2)
        plan.turns[knob] /= 2;
    if (sufficiency_of(c, predict(c, plan)) == SUFFICIENCY_NOT_ENOUGH) {
        parts = 2;
        plan.turns[knob] = 0.5;
    }
    enum message_kind kind = is_one_sample ? LOWER_BY_SMALLER_INPUT
                             : parts > 2   ? LOWER_BY_DIVIDED_BATCH
                                           : LOWER_BY_HALF_BATCH;
    bool has_steps = c->load->trainable || !c->d->settings.count;
    struct message what = MESSAGE(kind, .count = parts, .flag = knob == KNOB_BATCH && has_steps);
    uint64_t trained_on = setting_number(settings_for(&c->d->settings, KNOB_BATCH));
    if (knob == KNOB_EVAL_BATCH && trained_on && input->rank && input->sizes[0] > MOST_PARTS * trained_on) {
        plan.turns[knob] = (double)trained_on / (double)input->sizes[0];
        what = MESSAGE(LOWER_BY_BATCHING, .count = trained_on, .limit = input->sizes[0]);
    }
    struct remedy remedy = remedy_by(c, what, plan, knob);
    if (is_one_sample) remedy.harm = HARM_OF_CROPPING;
    /* The rows of a pipeline's model may be one prompt with and without guidance, or its beams. */
    remedy.is_unsure = c->d->activity == ACTIVITY_GENERATION && (!input->rank || input->sizes[0] <= 2);
    add(c, remedy);
}

/* The largest that is enough, or the smallest. Where steps are added up, it divides the batch, which so stays whole. */
static void add_batch(struct counsel *c, enum knob knob)
{
    const struct setting *batch = settings_for(&c->d->settings, knob);
    const struct setting *adding = knob == KNOB_BATCH ? settings_for(&c->d->settings, KNOB_ACCUMULATION) : NULL;
    if (!batch && knob == KNOB_EVAL_BATCH && !c->load->trainable) batch = settings_for(&c->d->settings, KNOB_BATCH);
    struct plan plan = {.turns[KNOB_ACCUMULATION] = knob == KNOB_BATCH};
    plan.turns[knob] = 0.5;
    const struct tensor *apart = by_shape_apart_from_batch(c->d);
    if (!batch && !apart) add_unnamed_batch(c, knob, plan);
    if (!batch || (apart && !apart->module)) return;
    uint64_t now = min_u64(setting_number(batch), MOST_BATCH), size = now / 2;
    for (; size; size--) {
        if (now % size) continue;
        plan.turns[knob] = (double)size / (double)now;
        enum sufficiency enough = sufficiency_of(c, predict(c, plan));
        if (size == 1 || enough == SUFFICIENCY_UNASKED ||
            !EXCEEDS(predict(c, plan), 1 - SMALL_SHARE, c->d->peak.tensor_room))
            break;
    }
    if (!size) return;
    struct message more = MESSAGE(LOWER_BY_OWN_ACCUMULATION, .count = now / size);
    if (setting_number(adding))
        more = MESSAGE(LOWER_BY_NUMBER, .name = adding->advice, .count = setting_number(adding) * (now / size),
                       .limit = setting_number(adding), .part = adding->source);
    struct message what =
        MESSAGE(LOWER_BY_NUMBER, .name = batch->advice, .count = size, .limit = now, .part = batch->source,
                .inner = knob == KNOB_BATCH ? message_new(&c->d->arena, more) : NULL,
                .flag = knob == KNOB_BATCH && settings_named(&c->d->settings, "loss", false));
    struct remedy remedy = remedy_by(c, what, plan, knob);
    remedy.is_unsure = apart;
    add(c, remedy);
}

/* An option of the allocator makes no room for more than the card has. */
static void add_allocator(struct counsel *c)
{
    const struct peak *peak = &c->d->peak;
    const struct setting *setting = settings_for(&c->d->settings, KNOB_ALLOCATOR);
    if (!peak_is_fragmented(peak->stranded, peak->moment.requested, peak->moment.bytes) ||
        c->need > peak->tensor_room || (setting && !setting->advice[0]))
        return;
    struct message what = MESSAGE(LOWER_BY_EXPANDABLE_SEGMENTS, .name = setting ? setting->advice : NULL);
    c->list.at[c->list.count++] = (struct sized_text){peak->stranded, wording_of(&c->d->arena, &what, NULL),
                                                      message_new(&c->d->arena, what), SUFFICIENCY_PERHAPS};
}

static bool records_evaluation(const struct counsel *c)
{
    const struct peak *peak = &c->d->peak;
    return c->load->highest == MOMENT_EVALUATION && peak->moment.evaluation_bytes &&
           REACHES(peak->saved_for_backward, LARGE_SHARE, peak->moment.evaluation_bytes);
}

static void add_precision(struct counsel *c)
{
    const struct settings *settings = &c->d->settings;
    const struct setting *weights = settings_for(settings, KNOB_HALF_WEIGHTS);
    bool is_wide =
        weights && str_is(weights->value, "float32") && c->load->highest == MOMENT_PASS && c->load->trainable;
    if (!c->load->has_autocast)
        add_switch(c, KNOB_AUTOCAST,
                   is_wide ? MESSAGE(LOWER_BY_AUTOCAST, .flag = strstr(weights->advice, "bfloat16"))
                           : MESSAGE(MESSAGE_NONE));
    /* That of transformers casts all logits up at once. */
    const struct tensor *request = &c->d->peak.request;
    bool is_theirs = request->at && strstr(request->at, "/loss_utils.py");
    add_switch(c, KNOB_LOSS, MESSAGE(is_theirs ? LOWER_BY_CHUNKED_LOSS : MESSAGE_NONE));
}

static void add_knobs(struct counsel *c)
{
    const struct peak *peak = &c->d->peak;
    bool is_evaluation = c->load->highest == MOMENT_EVALUATION;
    /* A training pass in a model that was left in eval mode looks just the same. */
    bool skips_checkpoints = settings_fact(&c->d->settings, "skips checkpoints");
    if (records_evaluation(c)) add_switch(c, KNOB_NO_GRAD, MESSAGE(LOWER_BY_NO_GRAD, .flag = skips_checkpoints));
    /* A search for the batch size leaves the setting at its first try. */
    bool has_searched = diagnosis_has_recovered(c->d) && !diagnosis_died(c->d);
    /* A smaller batch would only hide a wrong loss. */
    if (!has_searched && !by_shape_broadcast(c->d).what.flag)
        add_batch(c, is_evaluation ? KNOB_EVAL_BATCH : KNOB_BATCH);
    bool has_blocks = peak->stack.path || settings_fact(&c->d->settings, "unlike blocks") >= FEWEST_BLOCKS;
    add_switch(c, KNOB_CHECKPOINTING,
               MESSAGE(has_blocks ? LOWER_BY_CHECKPOINTS : MESSAGE_NONE, .name = peak->stack.path,
                       .type = peak->stack.has_kin ? peak->stack.type : NULL));
    /* The backbone may be called under no_grad already. */
    if (peak->moment.phase != PHASE_FORWARD || peak_is_recorded(peak))
        add_switch(c, KNOB_FREEZING, MESSAGE(MESSAGE_NONE));
    if (peak->moment.phase == PHASE_FORWARD && !peak->moment.after_backward)
        add_switch(c, KNOB_ZERO_GRAD, MESSAGE(LOWER_BY_ZERO_GRAD));
    bool has_two_buffers = peak->parts[CATEGORY_STATE] > peak->parts[CATEGORY_PARAMETERS];
    add_switch(c, KNOB_FUSED_STEP, MESSAGE(c->d->settings.count ? MESSAGE_NONE : LOWER_BY_FUSED_STEP));
    add_switch(c, KNOB_FACTORED_STATE, MESSAGE(has_two_buffers ? LOWER_BY_LEAN_OPTIMIZER : MESSAGE_NONE));
    static const enum knob on_any[] = {KNOB_ATTENTION, KNOB_BUCKET_VIEWS, KNOB_PREFETCH, KNOB_HALF_WEIGHTS};
    static const enum knob on_a_device[] = {KNOB_GATHERING, KNOB_SHARDING, KNOB_8_BIT_STATE, KNOB_4_BIT_WEIGHTS};
    for (size_t i = 0; i < COUNT_OF(on_any); i++) add_switch(c, on_any[i], MESSAGE(MESSAGE_NONE));
    for (size_t i = 0; i < COUNT_OF(on_a_device) && peak->moment.device; i++)
        add_switch(c, on_a_device[i], MESSAGE(MESSAGE_NONE));
    if (peak->moment.device) add_precision(c);
    struct particulars particulars = particulars_find(c->d);
    vec_each (remedy, &particulars) add(c, *remedy);
    add_allocator(c);
}

/* A fault's cure costs nothing. */
static bool is_cure(const struct sized_text *remedy)
{
    return remedy->message->kind == LOWER_BY_FIX || remedy->message->kind == LOWER_BY_NO_GRAD;
}

static int best_first(const void *a, const void *b)
{
    const struct sized_text *x = a, *y = b;
    bool x_fails = x->sufficiency == SUFFICIENCY_NOT_ENOUGH, y_fails = y->sufficiency == SUFFICIENCY_NOT_ENOUGH;
    if (x_fails != y_fails) return ORDER(x_fails, y_fails);
    if (x->harm != y->harm) return ORDER(x->harm, y->harm);
    return is_cure(x) != is_cure(y) && !x_fails ? ORDER(is_cure(y), is_cure(x)) : sized_order(a, b);
}

static void add_cure(struct counsel *c, struct sized_text cure)
{
    const struct peak *peak = &c->d->peak;
    enum message_kind finding = cure.message->inner ? cure.message->inner->kind : MESSAGE_NONE;
    /* The knob is the same cure, and also counts the graph that no holder has yet. */
    if (finding == FINDING_UNUSED_GRAPH && records_evaluation(c)) return;
    if (finding == FINDING_GATHERED)
        cure.bytes = max_u64(cure.bytes, load_saving(c->load, (struct plan){.turns[KNOB_GATHERING] = 1}));
    /* What a leak keeps goes on growing where a card has no limit, and so do the graphs that a loop gathers. */
    uint64_t beyond = excess(c->need, peak->moment.bytes + peak->moment.requested);
    uint64_t later = cure.message->flag ? beyond : 0;
    if (finding == FINDING_UNUSED_GRAPH && !later && REACHES(cure.bytes, FAIR_SHARE, peak->moment.bytes))
        cure.bytes += beyond;
    bool is_all_remains = peak->parts[CATEGORY_REMAINS] && REACHES(cure.bytes, MOST, peak->parts[CATEGORY_REMAINS]);
    /* So does what an evaluation gathers. */
    uint64_t kept =
        is_all_remains ? excess(c->load->at[c->load->highest][PORTION_KEPT], peak->parts[CATEGORY_REMAINS]) : 0;
    cure.sufficiency = sufficiency_of(c, excess(c->need, cure.bytes + max_u64(later, kept)));
    c->leaks |= cure.message->flag && diagnosis_died(c->d) &&
                REACHES(cure.bytes, NOTABLE_SHARE, peak->moment.bytes + peak->moment.requested);
    if (cure.message->flag) cure.bytes += kept;
    c->list.at[c->list.count++] = cure;
}

void advice_give(struct diagnosis *diagnosis)
{
    struct peak *peak = &diagnosis->peak;
    struct counsel c = {diagnosis, &peak->load, load_peak(&peak->load)};
    c.list.at = arena_alloc(&diagnosis->arena, peak->cures.count + KNOB_COUNT + MAX_PARTICULARS, sizeof *c.list.at);
    vec_each (cure, &peak->cures) add_cure(&c, *cure);
    add_knobs(&c);
    vec_sort(&c.list, best_first);
    peak->remedies = c.list;
}

bool advice_is_tight(const struct diagnosis *diagnosis)
{
    const struct peak *peak = &diagnosis->peak;
    return peak->is_known && peak->tensor_room && !diagnosis_died(diagnosis) &&
           REACHES(peak->moment.bytes, NEARLY_ALL, peak->tensor_room);
}
