#include "capture/census/publish.h"

#include "capture/census/owners.h"
#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/core/names.h"
#include "capture/places/operators.h"
#include "capture/torch/node.h"

enum { MAX_GROUPS = 1500, MAX_LINKS = 3000, MAX_ROWS = 24, LEAST_BYTES = 384, LEAST_BYTES_BEYOND = 32768 };
enum { LEAST_BOUNDED_ITEMS = 3 }; /* with fewer, nothing is called a leak */

static bool is_large(const struct twig *twig, uint64_t threshold)
{
    return twig->total >= (twig->flags & GROUP_BEYOND ? max_u64(threshold, LEAST_BYTES_BEYOND) : threshold);
}

static uint64_t choose_threshold(const struct tree *tree)
{
    for (uint64_t threshold = LEAST_BYTES;; threshold *= 2) {
        size_t count = 0;
        vec_each (twig, &tree->twigs) count += is_large(twig, threshold);
        if (count <= MAX_GROUPS) return threshold;
    }
}

static void mark_written(const struct tree *tree, const struct map *wanted)
{
    uint64_t threshold = choose_threshold(tree);
    for (uint32_t i = 1; i < tree->twigs.count; i++)
        tree->positions.at[i] = is_large(TWIG(tree, i), threshold) || map_find(wanted, i);
    /* A name that owns nothing still holds what it links to. */
    size_t names = 0;
    vec_each (link, &tree->links)
        if (TWIG(tree, link->from)->flags & GROUP_NAMED && tree->positions.at[link->to] && names++ < MAX_GROUPS)
            tree->positions.at[link->from] = 1;
    for (size_t i = tree->twigs.count - 1; i > 0; i--)
        tree->positions.at[TWIG(tree, i)->parent] |= tree->positions.at[i];
    tree->positions.at[0] = 0;
}

static uint64_t write_name(const struct tree *tree, PyObject *name)
{
    char buffer[NAME_SIZE];
    names_utf8(name, buffer);
    /* A key may be a whole document. */
    return writer_bytes(&tree->recorder->writer, buffer, strnlen(buffer, 120));
}

static uint64_t write_label(const struct tree *tree, const struct label *label)
{
    return label->text ? writer_string(&tree->recorder->writer, label->text) : write_name(tree, label->name);
}

static uint32_t code_site(const struct tree *tree, const struct twig *twig)
{
    if (!twig->first) return 0;
    const PyFunctionObject *function = edges_function_of(twig->first);
    if (function) return sites_of_place(tree->sites, (struct py_place){(PyCodeObject *)function->func_code, -1});
    struct py_frame *frame = shape_of(Py_TYPE(twig->first)).form == FORM_FRAME ? py_frame_at_rest(twig->first) : NULL;
    return frame ? sites_of_place(tree->sites, py_frame_place(frame)) : 0;
}

static uint64_t write_op(const struct tree *tree, const void *node)
{
    return node ? writer_string(&tree->recorder->writer, node_name(node)) : 0;
}

static void describe_graph(const struct tree *tree, struct rec_group *group, const struct details *details)
{
    struct node_run run;
    node_history(&tree->ledger->nodes, details->head, &run);
    group->head_site = run.site;
    group->head_op = write_op(tree, details->head);
    group->link_site = details->link_site.value;
    group->link_op = write_op(tree, details->link);
    group->retained_site = details->retained_site.value;
    const void *top = group->links > group->count ? details->link : details->head;
    for (size_t n = node_input_count(top); n-- > 0 && !group->inner_op;) {
        const void *input = node_input(top, n);
        if (input && !str_is(node_name(input), node_name(top))) group->inner_op = write_op(tree, input);
    }
}

static void describe_owner(const struct tree *tree, struct rec_group *group, const struct twig *twig)
{
    if (twig->flags & GROUP_LIBRARY) {
        group->module = write_name(tree, shapes_class_module(twig->type));
        group->release = writer_string(&tree->recorder->writer, owners_release_method(twig->type));
    }
    if (twig->length < LEAST_BOUNDED_ITEMS) return;
    struct stated_bound bound = owners_stated_bound(tree, twig);
    group->stated_bound = bound.items;
    group->bound_name = write_name(tree, bound.name);
}

static struct rec_group describe(const struct tree *tree, uint32_t index)
{
    const struct twig *twig = TWIG(tree, index);
    const struct details *details = &tree->details.at[twig->details];
    struct rec_group group = details->group;
    group.key = twig->key;
    group.parent = tree->positions.at[twig->parent];
    group.edge = twig->label.edge;
    group.label = write_label(tree, &twig->label);
    group.scope = write_name(tree, twig->label.scope);
    group.type = writer_string(&tree->recorder->writer, twig->type ? twig->type->tp_name : NULL);
    group.flags = twig->flags;
    group.count = twig->count;
    group.fanout = twig->fanout;
    group.length = twig->length;
    group.bound = twig->bound;
    group.own = tree_amounts(tree, index);
    group.made_site = details->made_site.value;
    size_t length;
    const char *op = operators_name((uint32_t)details->made_op.value, &length);
    group.made_op = writer_bytes(&tree->recorder->writer, op, length);
    group.device = details->device.value;
    if (!group.code_site) group.code_site = code_site(tree, twig);
    describe_owner(tree, &group, twig);
    if (details->head) describe_graph(tree, &group, details);
    return group;
}

/* A twig that is too small to be written. Many such may be all that a holder has. */
static void absorb(struct rec_group *group, struct tree *tree, uint32_t twig)
{
    struct amounts own = tree_amounts(tree, twig);
    amounts_add(&group->own, &own);
    if (!own.tensor_bytes) return;
    struct details *whole = tree_details(tree, (uint32_t)map_get(&tree->twig_of_key, group->key));
    const struct details *part = tree_details(tree, twig);
    vote_cast(&whole->device, part->device.value, own.tensor_bytes);
    if (part->made_site.value) vote_cast(&whole->made_site, part->made_site.value, own.tensor_bytes);
    group->device = whole->device.value;
    group->made_site = whole->made_site.value;
}

void publish_tree(struct tree *tree, const struct map *wanted, struct rec_census *head)
{
    guard_need(vec_reserve(&tree->positions, tree->twigs.count));
    mark_written(tree, wanted);
    for (uint32_t i = 1; i < tree->twigs.count; i++) {
        if (tree->positions.at[i]) {
            guard_need(vec_add(&tree->groups, describe(tree, i)));
            tree->positions.at[i] = (uint32_t)tree->groups.count;
        } else if ((tree->positions.at[i] = tree->positions.at[TWIG(tree, i)->parent])) {
            absorb(&tree->groups.at[tree->positions.at[i] - 1], tree, i);
        }
    }

    /* Nothing below can give up, so a census is written whole or not at all. */
    vec_each (group, &tree->groups) writer_group(&tree->recorder->writer, group);
    head->groups = tree->groups.count;
    vec_each (link, &tree->links) {
        uint32_t from = tree->positions.at[link->from], to = tree->positions.at[link->to];
        if (!from || !to || from == to || tree->groups.at[to - 1].key != TWIG(tree, link->to)->key) continue;
        if (head->links == MAX_LINKS) break;
        head->links++;
        writer_link(&tree->recorder->writer, &(struct rec_link){from - 1, to - 1, link->references, link->label.edge,
                                                                write_label(tree, &link->label)});
    }
}

struct tally {
    struct ledger *ledger;
    struct map positions;
    VEC(struct rec_row) rows;
};

static void tally_block(const struct block *block, void *context)
{
    struct tally *tally = context;
    const struct origin *origin = origins_get(&tally->ledger->origins, block->origin);
    uint64_t *position = map_ensure(&tally->positions, (uint64_t)origin->site * PHASE_COUNT + block->phase + 1);
    if (position && !*position && vec_add(&tally->rows, (struct rec_row){.site = origin->site, .phase = block->phase}))
        *position = tally->rows.count;
    if (!position || !*position) return;
    struct rec_row *row = &tally->rows.at[*position - 1];
    row->bytes += block->bytes;
    row->blocks++;
    if (block->census != tally->ledger->blocks.census) row->unreached_bytes += block->bytes;
}

static int by_interest(const void *a, const void *b)
{
    const struct rec_row *x = a, *y = b;
    return ORDER(y->bytes + 4 * y->unreached_bytes, x->bytes + 4 * x->unreached_bytes);
}

void publish_rows(const struct tree *tree, struct rec_census *head)
{
    struct tally tally = {tree->ledger};
    lock_take();
    blocks_each(&tree->ledger->blocks, tally_block, &tally);
    lock_release();
    vec_sort(&tally.rows, by_interest);
    for (; head->rows < min_u64(tally.rows.count, MAX_ROWS); head->rows++)
        writer_row(&tree->recorder->writer, &tally.rows.at[head->rows]);
    map_free(&tally.positions);
    vec_free(&tally.rows);
}
