#include "capture/census/anatomy.h"

#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/places/operators.h"

enum { MAX_PARTS = 600 };

static enum category classify_old(const struct peak *peak, const struct block *block)
{
    /* No census saw the last step's gradients, but nothing else that a backward pass makes lasts so long. */
    if (block->phase == PHASE_BACKWARD && !block->holder && !block->address) return CATEGORY_GRADIENTS;
    return block->serial <= peak->setup_serial ? CATEGORY_INPUTS : CATEGORY_REMAINS;
}

static bool is_of_the_model(struct ledger *ledger, const struct block *block)
{
    const struct peak *peak = &ledger->peak;
    /* Of a block that was not looked at, only its time is known. */
    if (!block->origin) return peak->forward_serial && block->serial >= peak->forward_serial;
    const struct origin *origin = origins_get(&ledger->origins, block->origin);
    return origin->module ||
           (origins_site_has_nodes(&ledger->origins, origin->site) && block->serial > peak->setup_serial);
}

static enum category classify(struct ledger *ledger, const struct block *block, bool step_has_ended)
{
    const struct peak *peak = &ledger->peak;
    if (block->role != ROLE_NONE)
        return block->role == ROLE_PARAMETER  ? CATEGORY_PARAMETERS
               : block->role == ROLE_GRADIENT ? CATEGORY_GRADIENTS
                                              : CATEGORY_STATE;
    bool is_old = block->serial <= peak->window_serial;
    if (block->device && block->address && !block->holder && (is_old || step_has_ended)) return CATEGORY_UNOWNED;
    if (is_old) return classify_old(peak, block);
    if (block->phase != PHASE_FORWARD) return CATEGORY_TEMPORARIES;

    bool died_in_forward = block->died_before_backward && !peak_is_frozen(peak);
    if (is_of_the_model(ledger, block)) return died_in_forward ? CATEGORY_TEMPORARIES : CATEGORY_ACTIVATIONS;
    return died_in_forward && peak->has_backward ? CATEGORY_TEMPORARIES : CATEGORY_INPUTS;
}

/* The part of this origin that has the kind's phase, category, holder and age. Its module is an address for now. */
static struct rec_part *part_for(struct anatomy *anatomy, uint32_t number, struct rec_part kind)
{
    uint64_t key = hash_mix(kind.holder, (uint64_t)number << 8 | kind.phase << 5 | kind.category << 1 | kind.is_old);
    uint64_t *position = map_ensure(&anatomy->positions, key);
    const struct origin *origin = origins_get(&anatomy->ledger->origins, number);
    kind.site = origin->site;
    kind.module = (uintptr_t)origin->module;
    kind.op = origin->op;
    if (position && !*position && vec_add(&anatomy->parts, kind)) *position = anatomy->parts.count;
    anatomy->ran_out = anatomy->ran_out || !position || !*position;
    return position && *position ? &anatomy->parts.at[*position - 1] : &anatomy->spare;
}

static void count_block(const struct block *block, void *context)
{
    struct anatomy *anatomy = context;
    struct ledger *ledger = anatomy->ledger;
    const struct peak *peak = &ledger->peak;
    if (block->device != peak->course.device) return;
    enum category category = classify(ledger, block, anatomy->head.kind == ANATOMY_STEP);
    struct rec_part kind = {.phase = block->phase, .category = category};
    if (category == CATEGORY_REMAINS || category == CATEGORY_INPUTS)
        kind.holder = block->holder ? block->holder : origins_get(&ledger->origins, block->origin)->holder;
    kind.is_old = category == CATEGORY_INPUTS ? block->serial <= peak->window_serial : peak_predates_step(peak, block);
    struct rec_part *part = part_for(anatomy, block->origin, kind);
    if (block->address) part->held += block->bytes;
    if (block->serial > peak->peak_serial) return;
    part->at_peak += block->bytes;
    part->blocks++;
    if (category == CATEGORY_INPUTS && !kind.is_old && peak->window) anatomy->head.batch_bytes += block->bytes;
}

static int by_size(const void *a, const void *b)
{
    const struct rec_part *x = a, *y = b;
    return ORDER(4 * y->at_peak + 4 * y->held + y->allocated, 4 * x->at_peak + 4 * x->held + x->allocated);
}

/* The smallest parts lose their origin and keep their category, so that the sums stay right. */
static void fold_smallest(struct anatomy *anatomy)
{
    struct rec_part rest[2 * CATEGORY_COUNT] = {0};
    uint64_t counted = 0;
    vec_sort(&anatomy->parts, by_size);
    vec_each (part, &anatomy->parts) {
        counted += part->at_peak;
        if (part < anatomy->parts.at + MAX_PARTS) continue;
        struct rec_part *sum = &rest[2 * part->category + part->is_old];
        sum->at_peak += part->at_peak;
        sum->blocks += part->blocks;
        sum->held += part->held;
        sum->allocated += part->allocated;
    }
    anatomy->parts.count = min_u64(anatomy->parts.count, MAX_PARTS);
    rest[2 * CATEGORY_TEMPORARIES].at_peak += excess(anatomy->head.bytes, counted);
    for (size_t i = 0; i < COUNT_OF(rest); i++) {
        rest[i].category = i / 2;
        rest[i].is_old = i % 2;
        if (rest[i].at_peak || rest[i].held || rest[i].allocated) guard_need(vec_add(&anatomy->parts, rest[i]));
    }
}

static int find_training_flag(const struct label *label, PyObject *value, void *context)
{
    if (!label->name || PyUnicode_CompareWithASCIIString(label->name, "training") != 0) return 0;
    *(bool *)context = value == Py_False;
    return 1;
}

static void name_module(struct tree *tree, struct map *wanted, struct rec_part *part, struct rec_anatomy *head)
{
    /* The address may be that of a module that is gone. Only one that the census has met is looked at. */
    PyObject *module = (PyObject *)(uintptr_t)part->module;
    uint32_t twig = module ? tree_owner(tree, module) : 0;
    part->module = TWIG(tree, twig)->flags & GROUP_MODULE ? TWIG(tree, twig)->key : 0;
    if (!module || !part->module) return;
    guard_need(map_put(wanted, twig, 1));
    bool is_evaluating = false;
    if (part->category == CATEGORY_ACTIVATIONS && head->kind != ANATOMY_STEP)
        edges_each(module, shape_of(Py_TYPE(module)),
                   &(struct edge_sink){.visit = find_training_flag, .context = &is_evaluating});
    if (!is_evaluating) return;
    lock_take();
    if (tree->ledger->peak.forward_serial) head->evaluation_bytes += part->at_peak;
    lock_release();
}

void anatomy_gather(struct anatomy *anatomy, enum anatomy_kind kind, struct tree *tree, struct map *wanted)
{
    struct ledger *ledger = anatomy->ledger = tree->ledger;
    struct rec_anatomy *head = &anatomy->head;
    lock_take();
    *head = ledger->peak.course;
    if (!peak_is_frozen(&ledger->peak)) head->kind = kind;
    if (head->kind == ANATOMY_STEP) head->after_step = ledger->peak.live;
    blocks_each(&ledger->blocks, count_block, anatomy);
    blocks_each_remembered(&ledger->blocks, count_block, anatomy);
    for (uint32_t number = 1; number <= ledger->origins.all.count; number++) {
        const struct origin *origin = origins_get(&ledger->origins, number);
        struct rec_part temporaries = {.phase = origin->phase, .category = CATEGORY_TEMPORARIES};
        if (origin->allocated && origin->window == ledger->peak.window && origin->device == head->device)
            part_for(anatomy, number, temporaries)->allocated = origin->allocated;
    }
    lock_release();
    guard_need(!anatomy->ran_out);
    fold_smallest(anatomy);
    vec_each (part, &anatomy->parts) name_module(tree, wanted, part, head);
    head->parts = anatomy->parts.count;
}

void anatomy_write(struct anatomy *anatomy, struct writer *writer)
{
    vec_each (part, &anatomy->parts) {
        size_t length;
        const char *op = operators_name((uint32_t)part->op, &length);
        part->op = writer_bytes(writer, op, length);
        writer_part(writer, part);
    }
    writer_anatomy(writer, &anatomy->head);
}

void anatomy_free(struct anatomy *anatomy)
{
    vec_free(&anatomy->parts);
    map_free(&anatomy->positions);
}
