#include "capture/graphs/passes.h"

#include "base/util.h"
#include "capture/core/guard.h"
#include "capture/core/lock.h"

enum { PASSES_TO_AWAIT_USE = 6 };

void passes_free(struct passes *passes)
{
    map_free(&passes->used_holders);
    sweep_free(&passes->sweep);
}

static struct call_site *call_site_of(struct passes *passes, uint32_t site)
{
    struct call_site *entry = passes->call_sites;
    while (entry->facts.site != site && entry->facts.passes && entry + 1 < passes->call_sites + MAX_CALL_SITES) entry++;
    return entry;
}

struct marking {
    struct passes *passes;
    const struct pass *pass;
    struct nodes *nodes;
    struct writer *writer;
};

static bool mark_node(const void *node, void *context)
{
    const struct marking *marking = context;
    struct passes *passes = marking->passes;
    struct node_id id = node_id(node);
    /* Several nodes share a run, which this very pass may have marked a moment ago. */
    uint32_t retained_by = 0;
    uint64_t holder = 0, census = marking->writer->tally.censuses;
    lock_take();
    struct node_run *run = nodes_find(marking->nodes, id);
    if (run && run->last_pass != (uint32_t)passes->count) {
        run->last_pass = (uint32_t)passes->count;
        retained_by = run->retained_site;
        holder = run->holder;
        run->retained_site = marking->pass->retains ? marking->pass->site : 0;
        run->holder = 0;
    }
    lock_release();
    if (retained_by) {
        struct call_site *earlier = call_site_of(passes, retained_by);
        earlier->changed = earlier->changed || !earlier->facts.reused;
        earlier->facts.reused++;
    }
    if (holder && map_get(&passes->used_holders, holder) != census && map_put(&passes->used_holders, holder, census))
        writer_used(marking->writer, &(struct rec_used){census, holder});
    return true;
}

static void mark_graph(void *context)
{
    struct marking *marking = context;
    sweep_from_tensors(&marking->passes->sweep, marking->pass->roots, mark_node, marking);
}

uint64_t passes_made_at(struct passes *passes, uint32_t site)
{
    return call_site_of(passes, site)->facts.passes;
}

void passes_await_use(struct passes *passes)
{
    passes->walk_until = passes->count + PASSES_TO_AWAIT_USE;
}

void passes_begin(struct passes *passes, const struct pass *pass, struct ledger *ledger, struct writer *writer)
{
    struct call_site *entry = call_site_of(passes, pass->site);
    entry->changed = entry->changed || (pass->retains && !entry->facts.retaining);
    entry->facts.site = pass->site;
    entry->facts.passes++;
    entry->facts.retaining += pass->retains;
    entry->facts.creating += pass->creates;
    if (!layout.reads_graphs) return;
    /* The caller's tuple keeps the root alive, so this needs no guard. */
    const void *root = sweep_first_node(pass->roots);
    uint64_t thread = root ? node_id(root).thread : 0;
    lock_take();
    passes->past[++passes->count % REMEMBERED_PASSES] =
        (struct past_pass){pass->site, ledger->blocks.tick, thread, nodes_next_sequence(&ledger->nodes, thread)};
    lock_release();
    if (pass->retains) passes->walk_until = max_u64(passes->walk_until, passes->count + 1);
    if (passes->count <= passes->walk_until)
        guard_run(mark_graph, &(struct marking){passes, pass, &ledger->nodes, writer});
}

struct failure {
    struct passes *passes;
    const struct pass *pass;
    struct nodes *nodes;
    struct rec_census *head;
    const struct past_pass *culprit;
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
    for (uint64_t back = 1; back < min_u64(failure->passes->count, REMEMBERED_PASSES); back++) {
        const struct past_pass *past = &failure->passes->past[(failure->passes->count - back) % REMEMBERED_PASSES];
        if (came_before(node, past)) first_after = past;
    }
    if (!first_after || node_contents(node, &(struct node_visitor){.tensor = ignore_tensor}) != SAVED_RELEASED)
        return true;
    if (!failure->culprit || first_after->next_sequence > failure->culprit->next_sequence)
        failure->culprit = first_after;
    struct node_id id = node_id(node);
    lock_take();
    struct node_run *run = nodes_find(failure->nodes, id);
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
        if (input && came_before(input, failure->culprit) && node_history(failure->nodes, node, &run))
            failure->head->joined_site = run.site;
    }
    return true;
}

static void explain(void *context)
{
    struct failure *failure = context;
    sweep_from_tensors(&failure->passes->sweep, failure->pass->roots, find_spent, failure);
    if (!failure->culprit) return;
    failure->head->first_pass_site = failure->culprit->site;
    failure->head->first_pass_tick = failure->culprit->tick;
    sweep_from_tensors(&failure->passes->sweep, failure->pass->roots, find_join, failure);
}

void passes_explain_failure(struct passes *passes, const struct pass *pass, struct ledger *ledger,
                            struct rec_census *head)
{
    if (layout.reads_graphs) guard_run(explain, &(struct failure){passes, pass, &ledger->nodes, head});
}

void passes_publish(struct passes *passes, struct writer *writer)
{
    for (size_t at = 0; at < MAX_CALL_SITES && passes->call_sites[at].facts.passes; at++) {
        struct call_site *entry = &passes->call_sites[at];
        if (!entry->changed && 8 * entry->facts.passes <= 9 * entry->published_passes) continue;
        writer_backward(writer, &entry->facts);
        entry->published_passes = entry->facts.passes;
        entry->changed = false;
    }
}
