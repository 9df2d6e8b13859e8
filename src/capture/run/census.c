#include "capture/run/census.h"

#include "capture/census/anatomy.h"
#include "capture/census/copies.h"
#include "capture/census/publish.h"
#include "capture/census/walk.h"
#include "capture/core/guard.h"
#include "capture/graphs/terms.h"
#include "capture/system/servers.h"
#include "capture/run/intent.h"
#include "capture/system/totals.h"
#include "capture/torch/layout.h"

enum { MAX_FAULTS_IN_A_ROW = 8 };

struct taking {
    struct capture *capture;
    struct census_job *job;
    struct tree tree;
    struct map wanted;
    struct anatomy anatomy;
};

static uint64_t outer_turn(struct sites *sites)
{
    PyObject *variable = NULL;
    for (struct py_frame *frame = py_frame_current(); frame; frame = py_frame_caller(frame)) {
        PyObject *found = sites_frame_is_user(sites, frame) ? py_frame_loop_variable(frame) : NULL;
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
    if (!heaps.malloc_used) totals_read_heaps(&heaps, tree->ledger, tree->recorder);
    tree_add_up(tree);
    head->hidden_tensor_bytes = excess(head->tensor_bytes, tree->ledger_bytes);
    head->hidden_nodes = excess(head->nodes, tree->ledger_nodes);
    head->hidden_heap_bytes = excess(rec_sample_beside_tensors(&heaps), heap_found(tree));
    head->python_bytes = heaps.python_used;
    head->malloc_free = heaps.malloc_free;
    lock_take();
    bool shares_memory = tree->ledger->blocks.in_pool[POOL_MAPPED];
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
    if (heaviest->group.own.unused_bytes >= 4 * MB) terms_measure(tree->ledger, heaviest->head, head);
}

static void work(void *context)
{
    struct taking *taking = context;
    struct tree *tree = &taking->tree;
    struct rec_census *head = &taking->job->head;
    tree_init(tree, thread_time_us() + (taking->capture->recorder.is_guest ? LONGEST_GUEST_WALK_US : LONGEST_WALK_US));
    tree->spares_marks = true;
    tree->seeks_unreached = head->flags & CENSUS_FULL;
    walk_from_user(tree, head->kind == CENSUS_OUT_OF_MEMORY);
    copies_weigh(tree);
    note_what_is_hidden(tree, head, taking->job->heaps);
    if (head->flags & CENSUS_FULL && !tree->partial) {
        uint64_t within_reach = heap_found(tree);
        walk_from_libraries(tree);
        if (!tree->partial) walk_unreached(tree);
        tree_add_up(tree);
        taking->job->found_beyond = excess(heap_found(tree), within_reach);
    }
    if (tree->partial) head->flags |= CENSUS_PARTIAL;
    vec_each (twig, &tree->twigs)
        if (twig->flags & GROUP_OPTIMIZER) head->flags |= CENSUS_HAS_OPTIMIZER;
    head->objects = tree->objects;
    head->outer_turn = outer_turn(tree->sites);
    suspects_follow(&taking->capture->suspects, &taking->capture->search, tree, head, &taking->wanted);
    if (head->kind == CENSUS_PEAK || head->kind == CENSUS_OUT_OF_MEMORY) measure_heaviest_graph(tree, head);
    if (taking->job->with_anatomy)
        anatomy_gather(&taking->anatomy, head->kind == CENSUS_STEP ? ANATOMY_STEP : ANATOMY_MIDWAY, tree,
                       &taking->wanted, &taking->capture->published_modules);
    publish_tree(tree, &taking->wanted, head);
    publish_rows(tree, head);
}

static void write_closings(struct taking *taking)
{
    struct recorder *recorder = &taking->capture->recorder;
    const struct rec_census *head = &taking->job->head;
    writer_census(&recorder->writer, head);
    if (head->kind == CENSUS_STEP && clock_is_loop(head->clock))
        servers_note_step(&recorder->writer, head->clock, head->step);
    if (taking->job->with_anatomy) {
        struct rec_anatomy *anatomy = &taking->anatomy.head;
        anatomy->census = recorder->writer.tally.censuses;
        anatomy->clock = head->clock;
        anatomy->step = head->step + (head->kind != CENSUS_STEP);
        anatomy->graphs = intent_graphs();
        anatomy->resident = totals_resident();
        if (anatomy->device)
            taking->capture->schedule.described_peak =
                max_u64(taking->capture->schedule.described_peak, anatomy->bytes);
        anatomy_write(&taking->anatomy, &recorder->writer);
    }
    devices_publish(&taking->capture->devices, recorder, head->tick);
}

bool census_take(struct capture *capture, struct census_job *job, enum work account)
{
    /* In the middle of a collection, the collector's lists and counts are not what they seem. */
    if (py_is_collecting()) return false;
    uint64_t start_us = thread_time_us();
    struct rec_census *head = &job->head;
    head->time_us = recorder_elapsed_us(&capture->recorder);
    head->site = sites_here(&capture->sites);
    lock_take();
    head->tick = capture->ledger.blocks.tick;
    head->tensor_bytes = capture->ledger.blocks.live;
    head->nodes = capture->ledger.nodes.live;
    clocks_date(&capture->clocks, head);
    if (!head->activity) head->activity = traits_activity(&capture->traits, &capture->sites, layout.module_call);
    lock_release();

    struct taking taking = {capture, job, capture_tree(capture)};
    bool done = guard_run(work, &taking);
    PyErr_Clear();
    if (taking.tree.found_unused_graph) passes_await_use(&capture->passes);
    map_free(&taking.wanted);
    tree_free(&taking.tree);

    head->cost_us = thread_time_us() - start_us;
    capture->schedule.spent_us[account] += head->cost_us;
    capture_note_pause(capture, head->cost_us);
    capture->failed_censuses = done ? 0 : capture->failed_censuses + 1;
    if (capture->failed_censuses == MAX_FAULTS_IN_A_ROW)
        recorder_fail(&capture->recorder, "the heap could not be read");
    if (done) write_closings(&taking);
    anatomy_free(&taking.anatomy);
    return done;
}
