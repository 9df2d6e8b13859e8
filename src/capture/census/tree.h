/* tree.h: the census while it is being taken.
 *
 * Objects are not listed one by one. Each joins a twig: the objects of one type at the end of one path from a root.
 * Everything is counted once, in the first twig to reach it; later references become links between twigs.
 *
 * Invariant: a twig's parent comes before it. Twig 0 stands above the roots. All of this runs under a guard, gives up
 * when memory runs out, and borrows its Python objects: nothing may run Python code until the tree is freed. */
#ifndef CAULK_TREE_H
#define CAULK_TREE_H

#include "capture/census/edges.h"

#include "base/map.h"
#include "base/util.h"
#include "base/vec.h"

/* Deeper than the first, a repeated step folds into its ancestor, as in a linked list. Nothing goes past the second. */
enum { FOLD_DEPTH = 12, MAX_DEPTH = 40 };

enum role { ROLE_NONE, ROLE_PARAMETER, ROLE_GRADIENT, ROLE_STATE };

struct twig {
    uint64_t key;
    struct label label;
    PyTypeObject *type; /* NULL where there is no Python object */
    PyObject *first;    /* one of its objects */
    uint32_t parent, root, details, flags;
    uint16_t depth, role;
    uint64_t count, fanout, length, bound;
    uint64_t object_bytes, number_bytes;
    uint64_t total; /* bytes in the subtree, once tree_add_up has run */
};

/* What only twigs with tensors, arrays or nodes need. */
struct details {
    struct rec_group group;
    struct vote made_site, made_op, device, link_site, retained_site;
    const void *head, *link; /* nodes */
};

struct pending {
    const void *thing;
    uint32_t twig;
    bool is_tensor; /* a TensorImpl, not a PyObject */
};

struct head {
    const void *node;
    uint64_t sequence;
    uint32_t twig;
};

struct tree_link {
    uint32_t from, to;
    uint64_t references;
    struct label label;
};

struct descent {
    const void *node;
    uint32_t next_input, oldest;
};

/* An object that no name reaches, at which a path may start. */
struct start {
    PyObject *object;
    uint64_t type;
    int familiarity;
};

struct page_sample {
    const void *object;
    uint32_t twig, bytes;
};

struct tree {
    VEC(struct twig) twigs;
    VEC(struct details) details;
    VEC(struct tree_link) links;
    struct map twig_of_key, link_of_pair;
    struct map seen;      /* address -> its twig; for a node, also the oldest tick that it reaches, in the high half */
    struct map unreached; /* object -> its references from outside this set, and a state in the low bits */

    VEC(struct pending) queue;
    size_t queue_start;
    VEC(struct pending) views; /* wait until the objects are done: one of those may hold the whole storage */
    VEC(struct head) heads;    /* and graphs wait for both */
    VEC(struct descent) descents;
    VEC(PyObject *) stack, finished;
    VEC(struct start) starts;
    VEC(struct page_sample) page_samples;
    uint64_t objects_considered;

    uint32_t interpreter; /* a twig for what must not be walked into */
    bool beyond;          /* past what the user's names and the running frames reach */
    bool partial;         /* time ran out */
    bool found_unused_graph;
    uint64_t deadline_us, objects;
    uint64_t unreported_bytes;           /* on a device whose allocator reports nothing */
    uint64_t ledger_bytes, ledger_nodes; /* of the ledger's, those that have been reached */
};

#define TWIG(tree, index) (&(tree)->twigs.at[index])

void tree_init(struct tree *tree, uint64_t deadline_us);
void tree_free(struct tree *tree);
/* Finds or adds the twig for objects of this type behind this label. */
uint32_t tree_child(struct tree *tree, uint32_t parent, const struct label *label, PyTypeObject *type);
/* Valid until the next call. */
struct details *tree_details(struct tree *tree, uint32_t twig);
/* Marks the address as the twig's, and returns 0; or returns the twig that already has it. */
uint32_t tree_claim(struct tree *tree, const void *address, uint32_t twig);
void tree_link(struct tree *tree, uint32_t from, uint32_t to, const struct label *label, uint64_t references);
void tree_date(struct rec_group *group, uint64_t tick);
/* Counts one object, and says whether there is time for more. */
bool tree_has_time(struct tree *tree);
/* The twig's own amounts. */
struct amounts tree_amounts(const struct tree *tree, uint32_t twig);
void tree_add_up(struct tree *tree);

#endif
