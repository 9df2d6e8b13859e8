#include "capture/census/publish.h"

#include "capture/run/census.h"

#include "capture/census/anatomy.h"
#include "capture/census/copies.h"
#include "capture/census/walk.h"
#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/device/devices.h"
#include "capture/follow/suspects.h"
#include "capture/ledger/blocks.h"
#include "capture/ledger/nodes.h"
#include "capture/ledger/sites.h"
#include "capture/ledger/totals.h"
#include "capture/run/terms.h"

enum { LONGEST_WALK_US = 800000, MAX_FAULTS_IN_A_ROW = 8 };

struct job {
    struct rec_census *head;
    struct rec_anatomy *anatomy;
    struct rec_sample heaps;
    struct tree tree;
    struct map wanted;
};

static uint64_t written, found_beyond;
static STEP_DATA bool unused_notice;

static uint64_t outer_turn(void)
{
    PyObject *variable = NULL;
    for (struct py_frame *frame = py_frame_current(); frame; frame = py_frame_caller(frame)) {
        PyObject *found = sites_frame_is_user(frame) ? py_frame_loop_variable(frame) : NULL;
        if (found) variable = found;
    }
    if (!variable) return 0;
    return hash_mix(0, PyLong_CheckExact(variable) ? PyLong_AsUnsignedLongLongMask(variable) : (uintptr_t)variable) >>
           48;
}

/* Without the tensors' data. */
static uint64_t heap_found(const struct tree *tree)
{
    return excess(TWIG(tree, 0)->total, tree->ledger_bytes + tree->unreported_bytes);
}

static void note_what_is_hidden(struct tree *tree, struct rec_census *head, struct rec_sample heaps)
{
    if (!heaps.malloc_used) totals_read_heaps(&heaps);
    tree_add_up(tree);
    head->hidden_tensor_bytes = excess(head->tensor_bytes, tree->ledger_bytes);
    head->hidden_nodes = excess(head->nodes, tree->ledger_nodes);
    head->hidden_heap_bytes = excess(rec_sample_beside_tensors(&heaps), heap_found(tree));
    head->python_bytes = heaps.python_used;
    head->malloc_free = heaps.malloc_free;
    lock_take();
    bool shares_memory = blocks.in_pool[POOL_MAPPED];
    lock_release();
    if (shares_memory) totals_read_shared_memory(head);
    head->unreported_bytes = tree->unreported_bytes;
}

/* A run that dies before its backward pass never shows what that would have started from. */
static void measure_heaviest_graph(const struct tree *tree, struct rec_census *head)
{
    const struct details *heaviest = tree->details.at;
    vec_each (details, &tree->details)
        if (details->group.own.unused_bytes > heaviest->group.own.unused_bytes) heaviest = details;
    if (heaviest->group.own.unused_bytes >= 4 * MB) terms_measure(heaviest->head, head);
}

static void work(void *context)
{
    struct job *job = context;
    struct tree *tree = &job->tree;
    struct rec_census *head = job->head;
    tree_init(tree, watch_thread_time_us() + LONGEST_WALK_US);
    tree->spares_marks = true;
    tree->seeks_unreached = head->flags & CENSUS_FULL;
    walk_from_user(tree, head->kind == CENSUS_OUT_OF_MEMORY);
    copies_weigh(tree);
    note_what_is_hidden(tree, head, job->heaps);
    if (head->flags & CENSUS_FULL && !tree->partial) {
        uint64_t within_reach = heap_found(tree);
        walk_from_libraries(tree);
        if (!tree->partial) walk_unreached(tree);
        tree_add_up(tree);
        found_beyond = excess(heap_found(tree), within_reach);
    }
    if (tree->partial) head->flags |= CENSUS_PARTIAL;
    head->objects = tree->objects;
    head->outer_turn = outer_turn();
    suspects_follow(tree, head, &job->wanted);
    if (head->kind == CENSUS_PEAK || head->kind == CENSUS_OUT_OF_MEMORY) measure_heaviest_graph(tree, head);
    if (job->anatomy) anatomy_gather(tree, &job->wanted, job->anatomy);
    publish_tree(tree, &job->wanted, head);
    publish_rows(head);
}

bool census_take(struct rec_census *head, struct rec_anatomy *anatomy, const struct rec_sample *sample)
{
    static int faults_in_a_row;
    /* In the middle of a collection, the collector's lists and counts are not what they seem. */
    if (py_is_collecting()) return false;
    uint64_t start_us = watch_thread_time_us();
    head->time_us = watch_elapsed_us();
    head->site = sites_here();
    lock_take();
    head->tick = blocks.tick;
    head->tensor_bytes = blocks.live;
    head->nodes = nodes.live;
    lock_release();

    struct job job = {.head = head, .anatomy = anatomy, .heaps = sample ? *sample : (struct rec_sample){0}};
    bool done = guard_run(work, &job);
    PyErr_Clear();
    unused_notice = unused_notice || job.tree.found_unused_graph;
    publish_clean_up();
    map_free(&job.wanted);
    tree_free(&job.tree);

    head->cost_us = watch_thread_time_us() - start_us;
    faults_in_a_row = done ? 0 : faults_in_a_row + 1;
    if (faults_in_a_row == MAX_FAULTS_IN_A_ROW) watch_fail("the heap could not be read");
    if (done) {
        writer_census(&watch.writer, head);
        written++;
    }
    if (anatomy) {
        anatomy->census = written;
        anatomy->clock = head->clock;
        anatomy->step = head->step + (head->kind != CENSUS_STEP);
        anatomy->resident = totals_resident();
    }
    anatomy_finish(done ? anatomy : NULL);
    if (done) devices_publish(head->tick);
    return done;
}

bool census_take_unused_notice(void)
{
    bool notice = unused_notice;
    unused_notice = false;
    return notice;
}

uint64_t census_found_beyond(void)
{
    return found_beyond;
}

uint64_t census_count(void)
{
    return written;
}

void census_forget(void)
{
    written = 0;
    suspects_forget();
    devices_forget();
}
