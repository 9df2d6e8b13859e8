#include "capture/census/tree.h"

#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/torch/node.h"

void tree_init(struct tree *tree, uint64_t deadline_us)
{
    tree->deadline_us = deadline_us;
    guard_need(vec_add(&tree->twigs, (struct twig){0}) && vec_reserve(&tree->details, 1));
    tree->details.count = 1;
    lock_take();
    blocks_begin_census(&tree->ledger->blocks);
    tree->tick = tree->ledger->blocks.tick;
    lock_release();
}

void tree_free(struct tree *tree)
{
    vec_free(&tree->twigs);
    vec_free(&tree->details);
    vec_free(&tree->links);
    vec_free(&tree->listed);
    vec_free(&tree->actors);
    vec_free(&tree->queue);
    vec_free(&tree->detours);
    vec_free(&tree->views);
    vec_free(&tree->heads);
    vec_free(&tree->descents);
    vec_free(&tree->page_samples);
    vec_free(&tree->positions);
    vec_free(&tree->groups);
    vec_free(&tree->libraries);
    vec_free(&tree->stack);
    vec_free(&tree->finished);
    vec_free(&tree->kinds);
    map_free(&tree->kind_of_type);
    vec_free(&tree->unreached);
    marks_free(&tree->marks);
    map_free(&tree->twig_of_key);
    map_free(&tree->link_of_pair);
    map_free(&tree->seen);
}

static bool is_step(const struct twig *twig, uint64_t label, const PyTypeObject *type)
{
    return twig->type == type && label_hash(&twig->label) == label;
}

/* One repeated step is no chain: each module of a deep model has its `_modules`. */
static uint32_t folded(const struct tree *tree, uint32_t parent, uint64_t step, const PyTypeObject *type)
{
    const struct twig *above = TWIG(tree, parent);
    uint64_t step_above = label_hash(&above->label);
    for (const struct twig *at = above; at->depth > FOLD_DEPTH / 2; at = TWIG(tree, at->parent))
        if (is_step(at, step, type) && is_step(TWIG(tree, at->parent), step_above, above->type))
            return (uint32_t)(at - tree->twigs.at);
    return TWIG(tree, parent)->depth >= MAX_DEPTH ? parent : 0;
}

static enum role role_of(const struct twig *parent, const struct label *label, unsigned flags)
{
    if (label->edge == EDGE_GRAD) return ROLE_GRADIENT;
    if (flags & GROUP_PARAMETER) return ROLE_PARAMETER;
    if (parent->flags & GROUP_OPTIMIZER && label->name && PyUnicode_CompareWithASCIIString(label->name, "state") == 0)
        return ROLE_STATE;
    /* The state's keys are the weights, and a sharded one is no Parameter. */
    if (parent->role == ROLE_STATE) return label->edge == EDGE_KEY ? ROLE_PARAMETER : ROLE_STATE;
    bool wraps = parent->flags & GROUP_TENSOR && flags & GROUP_TENSOR && label->text;
    return wraps && str_is(label->text, "_local_tensor") ? parent->role : ROLE_NONE;
}

static uint32_t find_child(struct tree *tree, uint32_t parent, const struct label *label, PyTypeObject *type)
{
    struct shape shape = type ? shape_of(type) : (struct shape){0};
    const struct twig above = *TWIG(tree, parent);
    uint64_t step = label_hash(label), key = hash_mix(hash_mix(above.key, step), shape.name_hash);
    uint64_t *found = map_ensure(&tree->twig_of_key, key);
    guard_need(found != NULL);
    if (!*found && above.depth >= FOLD_DEPTH) {
        *found = folded(tree, parent, step, type);
        tree_pin(tree, (uint32_t)*found);
    }
    if (*found) return (uint32_t)*found;

    uint32_t index = (uint32_t)tree->twigs.count;
    struct twig twig = {
        .key = key,
        .label = *label,
        .type = type,
        .parent = parent,
        .root = parent ? above.root : index,
        .flags = shape.flags | (tree->beyond ? GROUP_BEYOND : 0) | (label->edge == EDGE_GRAD ? GROUP_TENSOR : 0),
        .depth = above.depth + 1,
        .role = role_of(&above, label, shape.flags),
    };
    guard_need(vec_add(&tree->twigs, twig));
    *found = index;
    return index;
}

uint32_t tree_child(struct tree *tree, uint32_t parent, const struct label *label, PyTypeObject *type)
{
    if (label->scope || (label->name && label->text)) return find_child(tree, parent, label, type);
    /* The objects of a twig come one after the other, and have the same few labels. */
    const void *name = label->name ? (const void *)label->name : label->text;
    uint64_t hash = ((uintptr_t)name + 3 * (uintptr_t)type + parent + label->edge) * UINT64_C(0x9e3779b97f4a7c15);
    struct recent_twig *recent = &tree->recent[(hash >> 48) % COUNT_OF(tree->recent)];
    if (!recent->twig || recent->parent != parent || recent->name != name || recent->type != type ||
        recent->edge != label->edge)
        *recent = (struct recent_twig){name, type, parent, find_child(tree, parent, label, type), label->edge};
    return recent->twig;
}

struct details *tree_details(struct tree *tree, uint32_t twig)
{
    if (!TWIG(tree, twig)->details) {
        guard_need(vec_reserve(&tree->details, tree->details.count + 1));
        TWIG(tree, twig)->details = (uint32_t)tree->details.count++;
        tree_pin(tree, twig);
    }
    return &tree->details.at[TWIG(tree, twig)->details];
}

uint32_t tree_claim(struct tree *tree, const void *address, uint32_t twig)
{
    uint64_t *owner = map_ensure(&tree->seen, (uintptr_t)address);
    guard_need(owner != NULL);
    if (*owner) return (uint32_t)*owner;
    *owner = twig;
    tree_pin(tree, twig);
    return 0;
}

static bool takes_links(const struct tree *tree, const struct twig *twig)
{
    /* Libraries refer to each other's parts without end, and none of that is the user's to undo. */
    return !(twig->flags & GROUP_CLASS) &&
           !(twig->flags & GROUP_BEYOND && TWIG(tree, twig->root)->label.edge == EDGE_GLOBAL);
}

uint32_t tree_mark_for(struct tree *tree, uint32_t twig)
{
    if (!takes_links(tree, TWIG(tree, twig)) && !(TWIG(tree, twig)->flags & GROUP_MODULE) && !tree->lists_objects)
        return MARK_COUNTED;
    tree_pin(tree, twig);
    return MARK_TWIG | twig;
}

uint32_t tree_mark(struct tree *tree, const void *object)
{
    return marks_get(&tree->marks, marks_place(&tree->marks, object));
}

void tree_set_mark(struct tree *tree, const void *object, uint32_t mark)
{
    marks_set(&tree->marks, marks_place(&tree->marks, object), mark);
}

bool tree_claim_object(struct tree *tree, const PyObject *object, uint32_t twig)
{
    size_t place = marks_place(&tree->marks, object);
    if (mark_is_taken(marks_get(&tree->marks, place))) return false;
    marks_set(&tree->marks, place, tree_mark_for(tree, twig));
    return true;
}

uint32_t tree_owner(struct tree *tree, const void *object)
{
    return mark_twig(tree_mark(tree, object));
}

void tree_link(struct tree *tree, uint32_t from, uint32_t to, const struct label *label, uint64_t references)
{
    if (from == to || TWIG(tree, to)->parent == from || !takes_links(tree, TWIG(tree, to))) return;
    uint64_t *position = map_ensure(&tree->link_of_pair, (uint64_t)from << 32 | to);
    guard_need(position && (*position || vec_add(&tree->links, (struct tree_link){from, to, 0, *label})));
    if (!*position) *position = tree->links.count;
    tree->links.at[*position - 1].references += references;
    tree_pin(tree, from);
}

void tree_queue_graph(struct tree *tree, uint32_t twig, const void *node)
{
    if (!node) return;
    guard_need(vec_add(&tree->heads, (struct head){node, node_id(node).sequence, twig}));
    tree_pin(tree, twig);
}

void tree_date(struct rec_group *group, uint64_t tick)
{
    if (!group->oldest || tick + 1 < group->oldest) group->oldest = tick + 1;
    group->newest = max_u64(group->newest, tick + 1);
}

bool tree_has_time(struct tree *tree)
{
    if (++tree->effort % 16384 == 0 && thread_time_us() > tree->deadline_us) tree->partial = true;
    return !tree->partial;
}

struct amounts tree_amounts(const struct tree *tree, uint32_t twig)
{
    struct amounts own = tree->details.at[TWIG(tree, twig)->details].group.own;
    own.object_bytes += TWIG(tree, twig)->object_bytes;
    own.number_bytes += TWIG(tree, twig)->number_bytes;
    own.opaque_objects = TWIG(tree, twig)->pruned_opaque;
    if (TWIG(tree, twig)->flags & GROUP_OPAQUE) own.opaque_objects += TWIG(tree, twig)->count;
    return own;
}

void tree_add_up(struct tree *tree)
{
    vec_each (twig, &tree->twigs)
        twig->total = twig->object_bytes + amounts_bytes(&tree->details.at[twig->details].group.own);
    for (size_t i = tree->twigs.count - 1; i > 0; i--) TWIG(tree, TWIG(tree, i)->parent)->total += TWIG(tree, i)->total;
}
