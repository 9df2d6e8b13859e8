#include "capture/run/passes.h"

#include "base/util.h"
#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/ledger/blocks.h"
#include "capture/run/census.h"
#include "capture/run/journal.h"
#include "capture/torch/sweep.h"

enum { REMEMBERED_PASSES = 64, PASSES_TO_AWAIT_USE = 6, MAX_CALL_SITES = 256 };

struct call_site {
    struct rec_backward facts;
    uint64_t published_passes;
    bool changed;
};

/* Most programs have only the first. */
static STEP_DATA struct call_site first_call_site;
static struct call_site other_call_sites[MAX_CALL_SITES - 1];

static struct past_pass {
    uint32_t site;
    uint64_t tick, thread, next_sequence;
} past[REMEMBERED_PASSES]; /* written under the lock, and complete for whoever has taken that since it got the GIL */
static uint64_t booked_count;
static STEP_DATA uint64_t pass_count, walk_until;
static struct map used_holders;
static struct sweep sweep;

static struct call_site *call_site_at(size_t position)
{
    return position ? &other_call_sites[position - 1] : &first_call_site;
}

static struct call_site *call_site_of(uint32_t site)
{
    size_t at = 0;
    while (RARELY(call_site_at(at)->facts.site != site) && call_site_at(at)->facts.passes && at + 1 < MAX_CALL_SITES)
        at++;
    return call_site_at(at);
}

static bool mark_node(const void *node, void *context)
{
    const struct pass *pass = context;
    struct node_id id = node_id(node);
    /* Several nodes share a run, which this very pass may have marked a moment ago. */
    uint32_t retained_by = 0;
    uint64_t holder = 0;
    lock_take();
    struct node_run *run = nodes_find(id);
    if (run && run->last_pass != (uint32_t)pass_count) {
        run->last_pass = (uint32_t)pass_count;
        retained_by = run->retained_site;
        holder = run->holder;
        run->retained_site = pass->retains ? pass->site : 0;
        run->holder = 0;
    }
    lock_release();
    if (retained_by) {
        struct call_site *earlier = call_site_of(retained_by);
        earlier->changed = earlier->changed || !earlier->facts.reused;
        earlier->facts.reused++;
    }
    if (holder && map_get(&used_holders, holder) != census_count() && map_put(&used_holders, holder, census_count()))
        writer_used(&watch.writer, &(struct rec_used){census_count(), holder});
    return true;
}

static void mark_graph(void *context)
{
    sweep_from_tensors(&sweep, ((const struct pass *)context)->roots, mark_node, context);
}

void passes_book(uint32_t site, uint64_t thread)
{
    past[++booked_count % REMEMBERED_PASSES] =
        (struct past_pass){site, blocks.tick, thread, nodes_next_sequence(thread)};
}

uint64_t passes_made_at(uint32_t site)
{
    return call_site_of(site)->facts.passes;
}

void passes_begin(const struct pass *pass)
{
    pass_count++;
    struct call_site *entry = call_site_of(pass->site);
    entry->changed = entry->changed || (pass->retains && !entry->facts.retaining);
    entry->facts.site = pass->site;
    entry->facts.passes++;
    entry->facts.retaining += pass->retains;
    entry->facts.creating += pass->creates;
    /* The caller's tuple keeps the root alive, so this needs no guard. */
    const void *root = layout.reads_graphs ? sweep_first_node(pass->roots) : NULL;
    journal_mark(JOURNAL_PASS_BEGINS, root ? node_id(root).thread : 0, pass->site);
    if (!layout.reads_graphs) return;
    if (RARELY(census_take_unused_notice())) walk_until = max_u64(walk_until, pass_count + PASSES_TO_AWAIT_USE);
    if (RARELY(pass->retains)) walk_until = max_u64(walk_until, pass_count + 2);
    if (RARELY(pass_count < walk_until)) guard_run(mark_graph, (void *)pass);
}

struct failure {
    const struct pass *pass;
    const struct past_pass *culprit;
    struct rec_census *head;
};

static bool came_before(const void *node, const struct past_pass *pass)
{
    return node_id(node).thread == pass->thread && node_id(node).sequence < pass->next_sequence;
}

static void ignore_tensor(const void *tensor, void *context)
{
    (void)tensor, (void)context;
}

/* The failed pass has freed newer nodes on its way, so only nodes that predate an earlier pass tell anything. */
static bool find_spent(const void *node, void *context)
{
    struct failure *failure = context;
    const struct past_pass *first_after = NULL;
    for (uint64_t back = 1; back < min_u64(pass_count, REMEMBERED_PASSES); back++)
        if (came_before(node, &past[(pass_count - back) % REMEMBERED_PASSES]))
            first_after = &past[(pass_count - back) % REMEMBERED_PASSES];
    if (!first_after || node_contents(node, &(struct node_visitor){.tensor = ignore_tensor}) != SAVED_RELEASED)
        return true;
    if (!failure->culprit || first_after->next_sequence > failure->culprit->next_sequence)
        failure->culprit = first_after;
    struct node_id id = node_id(node);
    lock_take();
    struct node_run *run = nodes_find(id);
    if (run) run->in_failed_pass = true;
    lock_release();
    return true;
}

static bool find_join(const void *node, void *context)
{
    struct failure *failure = context;
    if (came_before(node, failure->culprit)) return false;
    for (size_t n = node_input_count(node); n-- > 0;) {
        const void *input = node_input(node, n);
        struct node_run run;
        if (input && came_before(input, failure->culprit) && node_history(node, &run))
            failure->head->joined_site = run.site;
    }
    return true;
}

static void explain(void *context)
{
    struct failure *failure = context;
    sweep_from_tensors(&sweep, failure->pass->roots, find_spent, failure);
    if (!failure->culprit) return;
    failure->head->first_pass_site = failure->culprit->site;
    failure->head->first_pass_tick = failure->culprit->tick;
    sweep_from_tensors(&sweep, failure->pass->roots, find_join, failure);
}

void passes_explain_failure(const struct pass *pass, struct rec_census *head)
{
    lock_catch_up_now();
    if (layout.reads_graphs) guard_run(explain, &(struct failure){pass, NULL, head});
}

void passes_publish(void)
{
    for (size_t at = 0; at < MAX_CALL_SITES && call_site_at(at)->facts.passes; at++) {
        struct call_site *entry = call_site_at(at);
        if (!entry->changed && 8 * entry->facts.passes <= 9 * entry->published_passes) continue;
        writer_backward(&watch.writer, &entry->facts);
        entry->published_passes = entry->facts.passes;
        entry->changed = false;
    }
}

void passes_forget(void)
{
    first_call_site = (struct call_site){0};
    memset(other_call_sites, 0, sizeof other_call_sites);
    map_free(&used_holders);
}
