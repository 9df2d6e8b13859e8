#include "diagnose/anatomy.h"

#include "diagnose/wording/wording.h"

const char *peak_category_name(enum category category)
{
    static const char *const names[CATEGORY_COUNT] = {"parameters",    "gradients", "optimizer state", "activations",
                                                      "earlier steps", "inputs",    "temporaries",     "workspaces"};
    return names[category];
}

const char *peak_phase_name(uint64_t phase)
{
    return phase == PHASE_FORWARD ? "forward" : phase == PHASE_BACKWARD ? "backward" : "optimizer";
}

/* A whole step, once the optimizer's state is there, stands for the run best. */
static uint64_t merit(const struct rec_anatomy *anatomy)
{
    bool is_typical = anatomy->kind == ANATOMY_STEP && anatomy->step > 1;
    return anatomy->bytes + (is_typical ? to_u64(TINY_SHARE * (double)anatomy->bytes) / 2 : 0);
}

const struct rec_anatomy *anatomy_of_peak(const struct evidence *e)
{
    const struct rec_anatomy *best = NULL, *failure = NULL;
    vec_each (anatomy, &e->trace->anatomies) {
        if (anatomy->kind == ANATOMY_OUT_OF_MEMORY) failure = anatomy;
        bool is_better_device = best && anatomy->device && !best->device;
        if (!best || is_better_device || (merit(anatomy) > merit(best) && (anatomy->device || !best->device)))
            best = anatomy;
    }
    return failure && e->out->ended == ENDED_OUT_OF_MEMORY && !e->out->signal ? failure : best;
}

static uint64_t sum_parts(const struct evidence *e, const struct rec_anatomy *anatomy, enum category category,
                          bool only_old)
{
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    uint64_t bytes = 0;
    for (uint64_t i = 0; i < anatomy->parts; i++)
        if (parts[i].category == category && (parts[i].is_old || !only_old)) bytes += parts[i].at_peak;
    return bytes;
}

uint64_t anatomy_bytes(const struct evidence *e, const struct rec_anatomy *anatomy, enum category category)
{
    return sum_parts(e, anatomy, category, false);
}

struct sighting anatomy_find(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t key)
{
    for (size_t number = min_u64(anatomy->census, e->census_count); key && number > 0; number--) {
        const struct retention *r = &e->retentions[number - 1];
        if (retention_find(r, key)) return (struct sighting){r, retention_find(r, key)};
    }
    return (struct sighting){0};
}

struct sighting anatomy_find_holder(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t key)
{
    struct sighting seen = anatomy_find(e, anatomy, key);
    for (uint32_t at = seen.vertex; at && retention_parent(seen.r, at); at = retention_parent(seen.r, at)) {
        uint64_t edge = retention_group(seen.r, at)->edge;
        if (edge == EDGE_ITEM || edge == EDGE_GRAPH || edge == EDGE_BASE) seen.vertex = retention_parent(seen.r, at);
    }
    return seen;
}

struct sized_texts anatomy_new_list(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    return (struct sized_texts){
        arena_alloc(&e->out->arena, anatomy->parts + e->out->findings.count + 16, sizeof(struct sized_text)), 0};
}

void anatomy_list(const struct evidence *e, struct sized_texts *list, struct message entry, uint64_t bytes)
{
    if (!entry.kind || !bytes) return;
    struct arena *arena = &e->out->arena;
    sized_add(list, (struct sized_text){bytes, wording_of(arena, &entry, NULL), message_new(arena, entry)});
}

const char *anatomy_module_name(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t key)
{
    struct sighting module = anatomy_find(e, anatomy, key);
    return module.r ? say(e, "%s (%s)", paths_full(module.r, module.vertex), retention_type(module.r, module.vertex))
                    : NULL;
}

/* No message where the part has nothing to add to its category's name. */
static struct message detail_of(const struct evidence *e, const struct rec_anatomy *anatomy,
                                const struct rec_part *part)
{
    struct sighting holder = anatomy_find_holder(e, anatomy, part->holder);
    const char *module = anatomy_module_name(e, anatomy, part->module), *op = trace_string(e->trace, part->op);
    if (part->category <= CATEGORY_STATE || part->category == CATEGORY_UNOWNED) return MESSAGE(MESSAGE_NONE);
    if (holder.r && retention_group(holder.r, retention_root(holder.r, holder.vertex))->flags & GROUP_NAMED)
        return MESSAGE(PART_HELD, .name = paths_short(holder.r, holder.vertex));
    const char *maker = (part->category == CATEGORY_TEMPORARIES || !module) && op[0] ? op : module;
    return MESSAGE(part->site ? PART_MADE : MESSAGE_NONE, .name = maker, .at = evidence_where(e, part->site));
}

static const struct rec_anatomy *step_before(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    const struct rec_anatomy *before = NULL;
    for (const struct rec_anatomy *other = e->trace->anatomies.at; other < anatomy; other++)
        if (other->kind == ANATOMY_STEP && other->device == anatomy->device && other->clock == anatomy->clock &&
            other->step < anatomy->step)
            before = other;
    return before;
}

/* What a step starts with is there at every point of it, so that compares two steps at the same point. */
static void compare(const struct evidence *e, const struct rec_anatomy *anatomy, struct peak *peak)
{
    const struct rec_anatomy *before = step_before(e, anatomy);
    if (!before) return;
    uint64_t notable = to_u64(LARGE_SHARE * TINY_SHARE * (double)anatomy->bytes), more[CATEGORY_COUNT];
    for (enum category c = 0; c < CATEGORY_COUNT; c++) {
        more[c] = excess(sum_parts(e, anatomy, c, true), sum_parts(e, before, c, true));
        if (more[c] <= notable) more[c] = 0;
    }
    peak->compared_step = before->step;
    peak->changes = anatomy_new_list(e, anatomy);
    anatomy_list(e, &peak->changes, MESSAGE(CHANGE_STATE), more[CATEGORY_STATE]);
    anatomy_list(e, &peak->changes, MESSAGE(CHANGE_GRADIENTS), more[CATEGORY_GRADIENTS]);
    const struct sized_texts *remains = &peak->details[CATEGORY_REMAINS];
    anatomy_list(e, &peak->changes, MESSAGE(CHANGE_REMAINS, .inner = remains->count ? remains->at->message : NULL),
                 more[CATEGORY_REMAINS]);
    uint64_t activations =
        excess(peak->parts[CATEGORY_ACTIVATIONS], excess(before->after_forward, before->before_forward));
    activations =
        min_u64(activations, excess(peak->parts[CATEGORY_ACTIVATIONS], anatomy_bytes(e, before, CATEGORY_ACTIVATIONS)));
    uint64_t batch_gain = excess(anatomy->batch_bytes, before->batch_bytes);
    uint64_t smaller_batch = EXCEEDS(batch_gain, SMALL_SHARE, before->batch_bytes) ? before->batch_bytes : 0;
    if (EXCEEDS(activations, TINY_SHARE, anatomy->bytes))
        anatomy_list(e, &peak->changes,
                     MESSAGE(CHANGE_ACTIVATIONS, .size = smaller_batch, .whole = anatomy->batch_bytes), activations);
    else if (smaller_batch)
        anatomy_list(e, &peak->changes, MESSAGE(CHANGE_BATCH), batch_gain);
    sized_sort(&peak->changes);
}

void anatomy_describe(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    struct peak *peak = &e->out->peak;
    struct location at = evidence_location(e, anatomy->site);
    peak->is_known = true;
    peak->moment = *anatomy;
    peak->device = evidence_device(e, anatomy->device);
    peak->where = at.file ? evidence_where(e, anatomy->site) : NULL;
    peak->code = at.file ? at.code : "";
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    for (enum category c = 0; c < CATEGORY_COUNT; c++) {
        peak->parts[c] = anatomy_bytes(e, anatomy, c);
        peak->details[c] = anatomy_new_list(e, anatomy);
        for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++)
            if (part->category == c && part->at_peak)
                anatomy_list(e, &peak->details[c], detail_of(e, anatomy, part), part->at_peak);
        sized_sort(&peak->details[c]);
    }
    compare(e, anatomy, peak);
}
