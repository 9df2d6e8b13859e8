#include "capture/api/certainty.h"

#include "capture/census/walk.h"
#include "capture/core/guard.h"
#include "capture/torch/tensor.h"

struct look {
    struct certainty *c;
    struct tree *tree;
    uint32_t twig;
    bool leads;
};

static void gather_objects(struct certainty *c, const struct tree *tree, const struct map *keepers)
{
    vec_each (object, &tree->listed)
        if (map_get(keepers, object->twig) && !(TWIG(tree, object->twig)->flags & GROUP_SUBJECT))
            guard_need(vec_add(&c->objects, *object));
}

static int look_at_edge(const struct label *label, PyObject *target, void *context)
{
    (void)label;
    struct look *look = context;
    if (!map_get(&look->c->leading, (uintptr_t)target)) return 0;
    look->leads = true;
    uint32_t owner = tree_owner(look->tree, target);
    guard_need(map_put(&look->c->pairs, (uint64_t)look->twig << 32 | owner, 1));
    return 0;
}

static const void *tensor_in(PyObject *object)
{
    return shape_of(Py_TYPE(object)).form == FORM_TENSOR ? tensor_of_object(object) : NULL;
}

static bool leads(struct certainty *c, struct tree *tree, const struct pending *candidate, const void *wanted)
{
    PyObject *object = (PyObject *)candidate->thing;
    struct look look = {c, tree, candidate->twig, false};
    edges_each(object, shape_of(Py_TYPE(object)), &(struct edge_sink){.visit = look_at_edge, .context = &look});
    const void *tensor = wanted ? tensor_in(object) : NULL;
    return look.leads || (tensor && (tensor_grad(tensor) == wanted || tensor_base(tensor) == wanted));
}

static int by_twig_descending(const void *a, const void *b)
{
    return ORDER(((const struct pending *)b)->twig, ((const struct pending *)a)->twig);
}

void certainty_settle(struct certainty *c, struct tree *tree, const struct map *keepers, PyObject *subject)
{
    gather_objects(c, tree, keepers);
    /* Children before parents, so that one pass settles all that needs no link. */
    vec_sort(&c->objects, by_twig_descending);
    guard_need(map_put(&c->leading, (uintptr_t)subject, 1));
    for (size_t before = 0; before < c->leading.count;) {
        before = c->leading.count;
        vec_each (candidate, &c->objects)
            if (leads(c, tree, candidate, tensor_in(subject)))
                guard_need(map_put(&c->leading, (uintptr_t)candidate->thing, 1));
    }
    bool has_graph = false;
    for (uint32_t i = 1; i < tree->twigs.count; i++)
        has_graph = has_graph || (TWIG(tree, i)->label.edge == EDGE_GRAPH && map_get(keepers, i));
    vec_each (link, &tree->links) {
        const struct twig *target = TWIG(tree, link->to);
        if (!map_get(keepers, link->to) || target->count < 2) continue;
        if (map_get(&c->pairs, (uint64_t)link->from << 32 | link->to))
            link->references = target->count;
        else if (!has_graph)
            link->references = 0;
    }
}

void certainty_free(struct certainty *c)
{
    vec_free(&c->objects);
    map_free(&c->leading);
    map_free(&c->pairs);
}
