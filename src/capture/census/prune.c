#include "capture/census/prune.h"

enum { LEAST_BYTES = 2048 };

/* A twig that is not pinned has no details, so its objects' bytes are all that it has. */
static void fold_small(struct tree *tree, size_t first)
{
    for (size_t i = tree->twigs.count; i-- > first;) {
        struct twig *twig = TWIG(tree, i), *parent = TWIG(tree, twig->parent);
        twig->total += twig->object_bytes;
        if (twig->total >= LEAST_BYTES) {
            parent->total += twig->total;
            continue;
        }
        parent->object_bytes += twig->object_bytes;
        parent->number_bytes += twig->number_bytes;
        parent->pruned_opaque += (uint32_t)tree_amounts(tree, (uint32_t)i).opaque_objects;
        uint64_t position;
        map_take(&tree->twig_of_key, twig->key, &position);
    }
}

static uint32_t moved(const struct tree *tree, uint32_t twig, size_t first)
{
    return twig < first ? twig : (uint32_t)map_get(&tree->twig_of_key, TWIG(tree, twig)->key);
}

static void close_gaps(struct tree *tree, size_t first)
{
    size_t count = first;
    for (size_t i = first; i < tree->twigs.count; i++) {
        struct twig *twig = TWIG(tree, i);
        if (twig->total < LEAST_BYTES) continue;
        *map_find(&tree->twig_of_key, twig->key) = count++;
        twig->parent = moved(tree, twig->parent, first);
        twig->root = moved(tree, twig->root, first);
    }
    count = first;
    for (size_t i = first; i < tree->twigs.count; i++)
        if (TWIG(tree, i)->total >= LEAST_BYTES) *TWIG(tree, count++) = *TWIG(tree, i);
    tree->twigs.count = count;
}

void prune_twigs(struct tree *tree, size_t first)
{
    first = max_u64(first, tree->last_pinned + UINT64_C(1));
    if (first >= tree->twigs.count) return;
    fold_small(tree, first);
    close_gaps(tree, first);
    memset(tree->recent, 0, sizeof tree->recent);
}
