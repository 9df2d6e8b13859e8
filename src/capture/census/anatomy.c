#include "capture/census/anatomy.h"

#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/ledger/operators.h"
#include "capture/ledger/origins.h"
#include "capture/ledger/peak.h"

enum { MAX_PARTS = 600 };

/* Until the end, `module` is an address and `op` the ledger's number. */
static VEC(struct rec_part) parts;
static struct map positions;
static bool ran_out;

static enum category classify_old(const struct block *block, const struct origin *origin, bool is_freed)
{
    /* No census saw the last step's gradients, but nothing else that a backward pass makes lasts so long. */
    if (origin->phase == PHASE_BACKWARD && !block->holder && is_freed) return CATEGORY_GRADIENTS;
    return block->serial <= peak.setup_serial ? CATEGORY_INPUTS : CATEGORY_REMAINS;
}

static enum category classify(const struct block *block, bool step_has_ended)
{
    bool is_freed = !block->address;
    const struct origin *origin = origins_get(block->origin);
    if (block->role != ROLE_NONE)
        return block->role == ROLE_PARAMETER  ? CATEGORY_PARAMETERS
               : block->role == ROLE_GRADIENT ? CATEGORY_GRADIENTS
                                              : CATEGORY_STATE;
    bool is_old = block->serial <= peak.window_serial;
    if (block->device && !is_freed && !block->holder && (is_old || step_has_ended)) return CATEGORY_UNOWNED;
    if (is_old) return classify_old(block, origin, is_freed);
    if (origin->phase != PHASE_FORWARD) return CATEGORY_TEMPORARIES;

    bool died_in_forward = block->died_before_backward && peak.course.kind != ANATOMY_OUT_OF_MEMORY;
    if (origin->module || (origins_site_has_nodes(origin->site) && block->serial > peak.setup_serial))
        return died_in_forward ? CATEGORY_TEMPORARIES : CATEGORY_ACTIVATIONS;
    return died_in_forward && peak.has_backward ? CATEGORY_TEMPORARIES : CATEGORY_INPUTS;
}

static struct rec_part *part_for(uint32_t number, enum category category, uint64_t holder, bool is_old)
{
    static struct rec_part spare;
    uint64_t *position = map_ensure(&positions, hash_mix(holder, (uint64_t)number << 8 | category << 1 | is_old));
    const struct origin *origin = origins_get(number);
    struct rec_part part = {origin->site, origin->phase, (uintptr_t)origin->module, origin->op,
                            category,     holder,        .is_old = is_old};
    if (position && !*position && vec_add(&parts, part)) *position = parts.count;
    ran_out = ran_out || !position || !*position;
    return position && *position ? &parts.at[*position - 1] : &spare;
}

static void count_block(const struct block *block, void *context)
{
    struct rec_anatomy *head = context;
    if (block->device != peak.course.device) return;
    enum category category = classify(block, head->kind == ANATOMY_STEP);
    uint64_t holder = block->holder ? block->holder : origins_get(block->origin)->holder;
    bool is_old = block->serial <= max_u64(peak.window_serial, peak.setup_serial) &&
                  (category != CATEGORY_INPUTS || block->serial <= peak.window_serial);
    struct rec_part *part = part_for(block->origin, category,
                                     category == CATEGORY_REMAINS || category == CATEGORY_INPUTS ? holder : 0, is_old);
    if (block->address) part->held += block->bytes;
    if (block->serial > peak.peak_serial) return;
    part->at_peak += block->bytes;
    part->blocks++;
    if (category == CATEGORY_INPUTS && !is_old && peak.window > 1) head->batch_bytes += block->bytes;
}

static int by_size(const void *a, const void *b)
{
    const struct rec_part *x = a, *y = b;
    return ORDER(4 * y->at_peak + 4 * y->held + y->allocated, 4 * x->at_peak + 4 * x->held + x->allocated);
}

/* The smallest parts lose their origin and keep their category, so that the sums stay right. */
static void fold_smallest(const struct rec_anatomy *head)
{
    struct rec_part rest[2 * CATEGORY_COUNT] = {0};
    uint64_t counted = 0;
    vec_sort(&parts, by_size);
    vec_each (part, &parts) {
        counted += part->at_peak;
        if (part < parts.at + MAX_PARTS) continue;
        struct rec_part *sum = &rest[2 * part->category + part->is_old];
        sum->at_peak += part->at_peak;
        sum->blocks += part->blocks;
        sum->held += part->held;
        sum->allocated += part->allocated;
    }
    parts.count = min_u64(parts.count, MAX_PARTS);
    rest[2 * CATEGORY_TEMPORARIES].at_peak += excess(head->bytes, counted);
    for (size_t i = 0; i < COUNT_OF(rest); i++) {
        rest[i].category = i / 2;
        rest[i].is_old = i % 2;
        if (rest[i].at_peak || rest[i].held || rest[i].allocated) guard_need(vec_add(&parts, rest[i]));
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
    if (peak.forward_serial) head->evaluation_bytes += part->at_peak;
    lock_release();
}

void anatomy_gather(struct tree *tree, struct map *wanted, struct rec_anatomy *head)
{
    uint64_t kind = head->kind;
    ran_out = false;
    lock_take();
    *head = peak.course;
    if (head->kind != ANATOMY_OUT_OF_MEMORY) head->kind = kind;
    if (head->kind == ANATOMY_STEP) head->after_step = peak.live;
    blocks_each(count_block, head);
    blocks_each_remembered(count_block, head);
    for (uint32_t number = 0; number <= origins_count(); number++) {
        const struct origin *origin = origins_get(number);
        if (origin->window == peak.window && origin->device == head->device)
            part_for(number, CATEGORY_TEMPORARIES, 0, false)->allocated = origin->allocated;
    }
    lock_release();
    guard_need(!ran_out);
    fold_smallest(head);
    vec_each (part, &parts) name_module(tree, wanted, part, head);
    head->parts = parts.count;
}

void anatomy_finish(const struct rec_anatomy *head)
{
    for (size_t i = 0; head && i < parts.count; i++) {
        size_t length;
        const char *op = operators_name((uint32_t)parts.at[i].op, &length);
        parts.at[i].op = writer_bytes(&watch.writer, op, length);
        writer_part(&watch.writer, &parts.at[i]);
    }
    if (head) writer_anatomy(&watch.writer, head);
    vec_free(&parts);
    map_free(&positions);
}
