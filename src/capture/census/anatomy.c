#include "capture/census/anatomy.h"

#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/ledger/categories.h"
#include "capture/places/operators.h"

/* Past the first, repeated layers share their parts. Past the second, the smallest parts lose their origin. */
enum { MAX_SEPARATE_PARTS = 600, MAX_PARTS = 1500 };

/* What a part's blocks have in common. */
static uint64_t key_of(const struct rec_part *part)
{
    const uint64_t kind[] = {part->site,     part->op,   part->owner,  part->phase,
                             part->category, part->role, part->holder, part->is_old};
    return hash_numbers(kind, COUNT_OF(kind));
}

static void absorb(struct draft *sum, const struct draft *more)
{
    struct rec_part *to = &sum->part;
    const struct rec_part *from = &more->part;
    to->at_peak += from->at_peak;
    to->blocks += from->blocks;
    to->held += from->held;
    to->allocated += from->allocated;
    to->modules += from->modules;
    if (from->largest == to->largest) to->largest_count += from->largest_count;
    if (from->largest <= to->largest) return;
    to->largest = from->largest;
    to->largest_count = from->largest_count;
    sum->largest = more->largest;
}

static void add(struct anatomy *anatomy, const struct draft *draft)
{
    uint64_t *position = map_ensure(&anatomy->positions, key_of(&draft->part));
    if (position && *position)
        absorb(&anatomy->drafts.at[*position - 1], draft);
    else if (position && vec_add(&anatomy->drafts, *draft))
        *position = anatomy->drafts.count;
    else
        anatomy->ran_out = true;
}

static struct draft draft_of(const struct anatomy *anatomy, uint32_t number, uint64_t bytes)
{
    struct origins *origins = &anatomy->ledger->origins;
    const struct origin *origin = origins_get(origins, number);
    return (struct draft){{.site = origin->site,
                           .phase = origin->phase,
                           .module = (uintptr_t)origin->module,
                           .op = origin->op,
                           .owner = models_find(&anatomy->models, origin->module)},
                          origins_dimensions(origins, number, bytes)};
}

static struct draft describe(const struct anatomy *anatomy, const struct block *block)
{
    struct ledger *ledger = anatomy->ledger;
    const struct peak *peak = &ledger->peak;
    struct draft draft = draft_of(anatomy, block->origin, block->bytes);
    struct rec_part *part = &draft.part;
    const struct claim *claim = roles_claim(&anatomy->roles, block);
    if (claim && claim->member) part->owner = claim->member;
    if (claim && claim->dimensions.rank) draft.largest = claim->dimensions;
    part->phase = block->phase;
    part->role = categories_role(&ledger->origins, block);
    part->category = categories_of(peak, &ledger->origins, block, anatomy->head.kind == ANATOMY_STEP);
    if (!part->role && roles_is_cast(&anatomy->roles, (uint32_t)part->owner, &draft.largest)) part->role = ROLE_CAST;
    bool is_input = part->category == CATEGORY_INPUTS;
    if (!claim && (is_input || part->category == CATEGORY_REMAINS || part->category == CATEGORY_KV_CACHE ||
                   part->role == ROLE_LIKE_WEIGHTS))
        part->holder = block->holder ? block->holder : origins_get(&ledger->origins, block->origin)->holder;
    part->is_old = is_input ? block->serial <= peak->window_serial : peak_predates_step(peak, block);
    return draft;
}

static void count_block(const struct block *block, void *context)
{
    struct anatomy *anatomy = context;
    const struct peak *peak = &anatomy->ledger->peak;
    if (block->device != peak->course.device) return;
    struct draft draft = describe(anatomy, block);
    struct rec_part *part = &draft.part;
    if (block->address) {
        part->held = block->bytes;
        categories_enter(anatomy->timeline.at, peak, block, part->category, anatomy->ledger->blocks.serial);
    }
    if (block->serial <= peak->peak_serial) {
        part->at_peak = part->largest = block->bytes;
        part->blocks = part->largest_count = 1;
        if (part->category == CATEGORY_INPUTS && !part->is_old && part->role != ROLE_BUFFER && peak->window)
            anatomy->head.batch_bytes += block->bytes;
    }
    add(anatomy, &draft);
}

static void count_allocated(struct anatomy *anatomy)
{
    struct ledger *ledger = anatomy->ledger;
    for (uint32_t number = 1; number <= ledger->origins.all.count; number++) {
        const struct origin *origin = origins_get(&ledger->origins, number);
        if (!origin->allocated || origin->window != ledger->peak.window || origin->device != anatomy->head.device)
            continue;
        struct draft draft = draft_of(anatomy, number, 0);
        draft.part.category = CATEGORY_TEMPORARIES;
        draft.part.allocated = origin->allocated;
        add(anatomy, &draft);
    }
}

static void read_ledger(struct anatomy *anatomy, enum anatomy_kind kind)
{
    struct ledger *ledger = anatomy->ledger;
    const struct peak *peak = &ledger->peak;
    struct rec_anatomy *head = &anatomy->head;
    *head = peak->course;
    if (!peak_is_frozen(peak)) head->kind = kind;
    if (head->kind == ANATOMY_STEP) head->after_step = peak->live;
    head->time = excess(peak->peak_serial, peak->window_serial);
    head->length = ledger->blocks.serial - peak->window_serial;
    anatomy->input = peak->is_of_latest_input || !peak->earlier_input.rank ? peak->input : peak->earlier_input;
    if (peak_is_frozen(peak)) anatomy->refused = draft_of(anatomy, peak->refused_origin, head->requested);
    *anatomy->timeline.at = peak->timeline;
    blocks_each(&ledger->blocks, count_block, anatomy);
    blocks_each_remembered(&ledger->blocks, count_block, anatomy);
    count_allocated(anatomy);
}

/* In place: a part never moves to a later position. */
static void merge_repeats(struct anatomy *anatomy)
{
    size_t count = anatomy->drafts.count;
    anatomy->drafts.count = 0;
    map_free(&anatomy->positions);
    for (size_t i = 0; i < count; i++) {
        struct draft draft = anatomy->drafts.at[i];
        if (draft.part.owner) draft.part.owner = models_at(&anatomy->models, (uint32_t)draft.part.owner)->pattern;
        add(anatomy, &draft);
    }
    anatomy->head.merges_repeats = true;
}

static int by_size(const void *a, const void *b)
{
    const struct rec_part *x = &((const struct draft *)a)->part, *y = &((const struct draft *)b)->part;
    return ORDER(64 * y->at_peak + 4 * y->held + y->allocated, 64 * x->at_peak + 4 * x->held + x->allocated);
}

/* The smallest parts lose their origin and keep their category, so that the sums stay right. */
static void fold_smallest(struct anatomy *anatomy)
{
    struct draft rest[2 * CATEGORY_COUNT] = {0};
    uint64_t counted = 0;
    vec_sort(&anatomy->drafts, by_size);
    vec_each (draft, &anatomy->drafts) {
        counted += draft->part.at_peak;
        if (draft >= anatomy->drafts.at + MAX_PARTS)
            absorb(&rest[2 * draft->part.category + draft->part.is_old], draft);
    }
    anatomy->drafts.count = min_u64(anatomy->drafts.count, MAX_PARTS);
    rest[2 * CATEGORY_TEMPORARIES].part.at_peak += excess(anatomy->head.bytes, counted);
    for (size_t i = 0; i < COUNT_OF(rest); i++) {
        struct rec_part *part = &rest[i].part;
        part->category = i / 2;
        part->is_old = i % 2;
        part->largest = part->largest_count = 0;
        if (part->at_peak || part->held || part->allocated)
            guard_need(vec_add(&anatomy->drafts, (struct draft){*part}));
    }
}

static uint64_t bytes_in_evaluation(const struct anatomy *anatomy)
{
    uint64_t bytes = 0;
    vec_each (draft, &anatomy->drafts) {
        const struct rec_part *part = &draft->part;
        if (part->category == CATEGORY_ACTIVATIONS && part->owner &&
            models_attribute(models_at(&anatomy->models, (uint32_t)part->owner)->module, "training") == Py_False)
            bytes += part->at_peak;
    }
    return bytes;
}

static void name_module(struct anatomy *anatomy, struct rec_part *part, struct tree *tree, struct map *wanted,
                        struct map *written)
{
    /* The address may be that of a module that is gone, and is only looked up. */
    uint32_t twig = part->module ? tree_owner(tree, (const void *)(uintptr_t)part->module) : 0;
    part->module = TWIG(tree, twig)->flags & GROUP_MODULE ? TWIG(tree, twig)->key : 0;
    if (part->module) guard_need(map_put(wanted, twig, 1));
    if (!part->owner) return;
    guard_need(map_put(wanted, models_root_twig(&anatomy->models, (uint32_t)part->owner), 1));
    part->owner = models_publish(&anatomy->models, (uint32_t)part->owner, tree, written);
}

void anatomy_gather(struct anatomy *anatomy, enum anatomy_kind kind, struct tree *tree, struct map *wanted,
                    struct map *written)
{
    anatomy->ledger = tree->ledger;
    guard_need(vec_reserve(&anatomy->timeline, 1));
    models_gather(&anatomy->models, tree);
    roles_assign(&anatomy->roles, tree, &anatomy->models);
    lock_take();
    read_ledger(anatomy, kind);
    bool has_nodes = anatomy->ledger->peak.forward_serial;
    lock_release();
    if (anatomy->head.kind == ANATOMY_OUT_OF_MEMORY) model_uses_gather(&anatomy->uses, &anatomy->roles, wanted);
    if (has_nodes && anatomy->head.kind != ANATOMY_STEP) anatomy->head.evaluation_bytes = bytes_in_evaluation(anatomy);
    vec_each (draft, &anatomy->drafts) draft->part.modules = draft->part.owner && draft->part.at_peak;
    if (anatomy->drafts.count > MAX_SEPARATE_PARTS) merge_repeats(anatomy);
    guard_need(!anatomy->ran_out);
    fold_smallest(anatomy);
    vec_each (draft, &anatomy->drafts) name_module(anatomy, &draft->part, tree, wanted, written);
    name_module(anatomy, &anatomy->refused.part, tree, wanted, written);
    anatomy->head.parts = anatomy->drafts.count;
}

static uint64_t write_op(struct writer *writer, uint64_t op)
{
    size_t length;
    const char *name = operators_name((uint32_t)op, &length);
    return writer_bytes(writer, name, length);
}

static uint64_t write_shape(struct writer *writer, const struct dimensions *dimensions)
{
    char text[DIMENSIONS_TEXT_SIZE];
    return writer_string(writer, dimensions_text(dimensions, text));
}

void anatomy_write(struct anatomy *anatomy, struct writer *writer)
{
    struct rec_anatomy *head = &anatomy->head;
    vec_each (draft, &anatomy->drafts) {
        draft->part.op = write_op(writer, draft->part.op);
        if (draft->part.largest) draft->part.shape = write_shape(writer, &draft->largest);
        writer_part(writer, &draft->part);
    }
    vec_each (model, &anatomy->uses.all) {
        model->census = head->census;
        writer_model(writer, model);
    }
    struct rec_instant instant = {.census = head->census};
    for (unsigned n = 0; timeline_read(anatomy->timeline.at, n, head->length, &instant); n++)
        writer_instant(writer, &instant);
    head->input = write_shape(writer, &anatomy->input);
    head->requested_shape = write_shape(writer, &anatomy->refused.largest);
    head->requested_op = write_op(writer, anatomy->refused.part.op);
    head->requested_owner = anatomy->refused.part.owner;
    writer_anatomy(writer, head);
}

void anatomy_free(struct anatomy *anatomy)
{
    vec_free(&anatomy->drafts);
    vec_free(&anatomy->timeline);
    map_free(&anatomy->positions);
    models_free(&anatomy->models);
    roles_free(&anatomy->roles);
    model_uses_free(&anatomy->uses);
}
