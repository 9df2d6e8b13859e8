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
#include "capture/census/marks.h"
#include "capture/census/session.h"
#include "capture/device/devices.h"
#include "capture/ledger/ledger.h"
#include "capture/places/sites.h"

/* Deeper than the first, two repeated steps fold into their ancestors, as in a linked list. Nothing goes past the
 * second. */
enum { FOLD_DEPTH = 12, MAX_DEPTH = 40 };

/* An object's mark is one of these, or one of the flags and a position. */
enum {
    MARK_NONE,
    MARK_COUNTED, /* in a twig that nobody will ask for */
    MARK_RESERVED /* for a root whose turn will come */
};
#define MARK_TWIG (UINT32_C(1) << 30)
#define MARK_UNREACHED (UINT32_C(1) << 31)

struct twig {
    uint64_t key;
    struct label label;
    PyTypeObject *type; /* NULL where there is no Python object */
    PyObject *first;    /* one of its objects */
    uint32_t parent, root, details, flags;
    uint16_t depth, role;
    uint32_t pruned_opaque; /* the opaque objects of the twigs that have become part of it */
    uint64_t count, fanout, length, bound;
    uint64_t object_bytes, number_bytes;
    uint64_t total; /* bytes in the subtree, once tree_add_up has run */
};

/* What only twigs with tensors, arrays or nodes need. */
struct details {
    struct rec_group group;
    struct vote made_site, made_op, device, link_site, carried_site, retained_site;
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
    bool is_carrier;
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

/* The unreached objects of one type at which a path may start. */
struct kind {
    uint64_t name_hash;
    int familiarity;
    uint32_t first_start;
};

struct page_sample {
    const void *object;
    uint32_t twig;
    uint64_t bytes; /* that it stands for */
    bool is_data;
};

/* A twig that was asked for of late, under the very same label. */
struct recent_twig {
    const void *name, *type;
    uint32_t parent, twig;
    enum edge edge;
};

/* A reference that waits for its target to be fetched from memory. */
struct reference {
    struct label label;
    PyObject *target;
    size_t place; /* of its mark, or 0 if the target may need none */
    uint32_t parent;
    bool has_waited;
};

struct unreached {
    PyObject *object;
    uint32_t references : 29; /* from outside these objects */
    uint32_t state : 2, may_hold_graph : 1;
    uint32_t next_start; /* of the same kind */
};

/* Looking into thousands of modules would take most of a small census, so those that are a library's are remembered,
 * by their place in sys.modules. */
typedef VEC(uint64_t) library_modules;

struct tree {
    /* The caller sets these, and zeroes the rest. They outlive the tree. */
    struct ledger *ledger;
    struct sites *sites;
    struct devices *devices;
    struct recorder *recorder;
    const struct session *session;
    library_modules *library_modules;
    struct map *carrier_sites; /* that make what a chain's next step builds on, where an older tensor had the chain */

    VEC(struct twig) twigs;
    VEC(struct details) details;
    VEC(struct tree_link) links;
    struct map twig_of_key, link_of_pair;
    struct recent_twig recent[128];
    struct marks marks; /* for Python objects */
    struct map
        seen; /* any other address -> its twig; for a node, also the oldest tick that it reaches, in the high half */
    VEC(struct unreached) unreached;

    struct reference arriving[32]; /* a ring */
    size_t sent, arrived;
    bool spares_marks;    /* if the caller sets it, an object that can be met only once gets no owner */
    bool seeks_unreached; /* the caller sets it beforehand, as those are known by their lack of a mark */
    unsigned haste;       /* how many objects are being counted ahead of their turn, one inside the other */
    bool lists_objects;   /* if the caller sets it, each object that joins a twig is listed */
    VEC(struct pending) listed;
    VEC(struct pending) actors; /* the modules and the optimizers */
    VEC(struct pending) queue;
    size_t queue_start;
    VEC(struct reference) detours; /* to modules, from their bound methods: any other path is a better name */
    VEC(struct pending) views;     /* wait until the objects are done: one of those may hold the whole storage */
    VEC(struct head) heads;        /* and graphs wait for both */
    VEC(struct descent) descents;
    VEC(PyObject *) libraries; /* their globals */
    VEC(PyObject *) stack, finished;
    VEC(struct kind) kinds;
    struct map kind_of_type;
    VEC(struct page_sample) page_samples;
    uint64_t objects_considered, data_considered, next_data_sample;
    /* For each twig, its group's position plus 1; for one that is folded, that of its nearest written ancestor. */
    VEC(uint32_t) positions;
    VEC(struct rec_group) groups;

    uint32_t last_pinned; /* no twig after this one is known by its position, except to its children */
    uint32_t interpreter; /* a twig for what must not be walked into */
    bool beyond;          /* past what the user's names and the running frames reach */
    bool partial;         /* time ran out */
    bool found_unused_graph;
    uint64_t deadline_us, effort;
    uint64_t tick;                       /* the ledger's, which stands still during a census */
    uint64_t objects;                    /* references followed, and nodes */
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
/* Python objects have marks of their own. False if the object was taken already. */
bool tree_claim_object(struct tree *tree, const PyObject *object, uint32_t twig);
uint32_t tree_mark(struct tree *tree, const void *object);
void tree_set_mark(struct tree *tree, const void *object, uint32_t mark);
/* What to mark the twig's objects with. */
uint32_t tree_mark_for(struct tree *tree, uint32_t twig);
/* The twig that has the object. 0 for a number or a short string, and perhaps for what only a library has, unless that
 * is an nn.Module or is listed. */
uint32_t tree_owner(struct tree *tree, const void *object);

static inline bool mark_is_taken(uint32_t mark)
{
    return mark != MARK_NONE && !(mark & MARK_UNREACHED);
}

static inline uint32_t mark_twig(uint32_t mark)
{
    return mark & MARK_TWIG ? mark & ~MARK_TWIG : 0;
}

/* For whoever keeps the twig's position. */
static inline void tree_pin(struct tree *tree, uint32_t twig)
{
    if (twig > tree->last_pinned) tree->last_pinned = twig;
}

void tree_link(struct tree *tree, uint32_t from, uint32_t to, const struct label *label, uint64_t references);
/* Has the graph behind this node, which may be NULL, counted once the objects are done. */
void tree_queue_graph(struct tree *tree, uint32_t twig, const void *node);
void tree_date(struct rec_group *group, uint64_t tick);
/* Called for each small piece of work: whether there is time for more. */
bool tree_has_time(struct tree *tree);
/* The twig's own amounts. */
struct amounts tree_amounts(const struct tree *tree, uint32_t twig);
void tree_add_up(struct tree *tree);

#endif
