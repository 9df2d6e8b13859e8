/* The subject is claimed before the walk, so that each reference to it becomes a link. It is entered only after all
 * the names have been followed, so that its subtree is what it alone keeps. */
#include "capture/census/publish.h"

#include "capture/api/inspect.h"

#include "capture/api/certainty.h"
#include "capture/census/walk.h"
#include "capture/core/guard.h"
#include "capture/torch/tensor.h"

enum { LONGEST_INSPECTION_US = 30000000, MAX_KEEPERS = 1000, MAX_SHARED = 1000, TRIES = 3 };

static const struct label SUBJECT = {.edge = EDGE_GLOBAL, .text = "it"}, BOX = {.edge = EDGE_NATIVE, .text = "box"};

struct job {
    PyObject *box, *object;
    uint32_t subject;
    bool is_too_small;
    struct tree tree;
    struct map wanted;
    struct certainty certainty;
    struct rec_census head;
};

static const void *tensor_behind(PyObject *object)
{
    return shape_of(Py_TYPE(object)).form == FORM_TENSOR ? tensor_of_object(object) : NULL;
}

static void claim_subject(struct job *job)
{
    struct tree *tree = &job->tree;
    job->subject = tree_child(tree, 0, &SUBJECT, Py_TYPE(job->object));
    /* References to a class are usually left out. */
    TWIG(tree, job->subject)->flags = (TWIG(tree, job->subject)->flags & ~(unsigned)GROUP_CLASS) | GROUP_SUBJECT;
    tree_claim_object(tree, job->object, job->subject);
    if (tensor_behind(job->object)) tree_claim(tree, tensor_behind(job->object), job->subject);
}

/* No twig links to itself, so an object's reference to itself gets a twig to start from. */
static int link_if_subject(const struct label *label, PyObject *target, void *context)
{
    struct job *job = context;
    if (target == job->object)
        tree_link(&job->tree, tree_child(&job->tree, job->subject, label, Py_TYPE(target)), job->subject, label, 1);
    return 0;
}

static void enter_subject(struct job *job)
{
    struct tree *tree = &job->tree;
    uint64_t owner;
    tree_set_mark(tree, job->object, MARK_NONE);
    if (tensor_behind(job->object)) map_take(&tree->seen, (uintptr_t)tensor_behind(job->object), &owner);
    tree->beyond = false;
    walk_reach(tree, 0, &SUBJECT, job->object);
    job->is_too_small = !TWIG(tree, job->subject)->count && !tree->partial;
    walk_drain(tree);
    edges_each(job->object, shape_of(Py_TYPE(job->object)),
               &(struct edge_sink){.visit = link_if_subject, .context = job});
    tree->beyond = true;
}

static void want_path(struct job *job, uint32_t twig)
{
    for (; twig && !map_get(&job->wanted, twig); twig = TWIG(&job->tree, twig)->parent)
        guard_need(map_put(&job->wanted, twig, 1));
}

/* Keeps only the links that lead to the subject, however indirectly, or out of it. */
static void focus_links(struct job *job)
{
    struct tree *tree = &job->tree;
    want_path(job, job->subject);
    for (size_t before = 0; before < job->wanted.count;) {
        before = job->wanted.count;
        vec_each (link, &tree->links) {
            bool is_direct = link->to == job->subject;
            if (map_get(&job->wanted, link->to) && job->wanted.count < MAX_KEEPERS &&
                (is_direct || TWIG(tree, TWIG(tree, link->from)->root)->flags & GROUP_NAMED))
                want_path(job, link->from);
        }
    }
    certainty_settle(&job->certainty, tree, &job->wanted, job->object);
    size_t kept = 0, shared = 0;
    vec_each (link, &tree->links) {
        bool leads_in = link->references && map_get(&job->wanted, link->to) && map_get(&job->wanted, link->from);
        bool leads_out = TWIG(tree, link->from)->root == job->subject && TWIG(tree, link->to)->root != job->subject;
        if (leads_in || (leads_out && shared++ < MAX_SHARED)) tree->links.at[kept++] = *link;
    }
    tree->links.count = kept;
    vec_each (link, &tree->links) want_path(job, link->to);
}

static void work(void *context)
{
    struct job *job = context;
    struct tree *tree = &job->tree;
    tree_init(tree, thread_time_us() + LONGEST_INSPECTION_US);
    tree->lists_objects = job->object != NULL;
    tree_claim_object(tree, job->box, tree_child(tree, 0, &BOX, &PyType_Type));
    if (job->object) claim_subject(job);
    walk_from_user(tree, false);
    walk_from_libraries(tree);
    if (job->object) enter_subject(job);
    /* What the walk looks through, such as a closure's cells, is now met again as if native code held it. */
    size_t certain_links = tree->links.count;
    if (!tree->partial) walk_unreached(tree);
    if (job->object)
        focus_links(job);
    else
        tree->links.count = certain_links;
    for (uint32_t i = 1; i < tree->twigs.count; i++)
        if (TWIG(tree, i)->flags & GROUP_SESSION) want_path(job, i);
    tree_add_up(tree);
    job->head.flags = CENSUS_FULL | (tree->partial ? CENSUS_PARTIAL : 0);
    job->head.objects = tree->objects;
    publish_tree(tree, &job->wanted, &job->head);
}

bool inspect_write(struct capture *capture, PyObject *box)
{
    /* Another thread may free a graph while it is being read. */
    for (int tries = 0; tries < TRIES && !py_is_collecting(); tries++) {
        struct job job = {
            .box = box, .object = PyList_GET_SIZE(box) ? PyList_GET_ITEM(box, 0) : NULL, .tree = capture_tree(capture)};
        bool done = guard_run(work, &job);
        PyErr_Clear();
        map_free(&job.wanted);
        certainty_free(&job.certainty);
        tree_free(&job.tree);
        /* This also ends the devices' count for the census. */
        devices_publish(&capture->devices, &capture->recorder, 0);
        if (!done) continue;
        if (job.is_too_small)
            PyErr_Format(PyExc_TypeError,
                         "caulk.why() does not follow small values such as this %s; ask about what holds it",
                         Py_TYPE(job.object)->tp_name);
        writer_census(&capture->recorder.writer, &job.head);
        return !job.is_too_small;
    }
    PyErr_SetString(PyExc_RuntimeError, py_is_collecting() ? "the heap cannot be read while the cycle collector runs"
                                                           : "the heap could not be read");
    return false;
}
