/* passes.h: what each backward pass does to the graph.
 *
 * A plain pass leaves its own evidence, in the saved tensors that it frees, and costs nothing here. The graph is walked
 * only around retain_graph, after a census has seen a graph waiting, and when a pass fails. Needs the GIL. */
#ifndef CAULK_PASSES_H
#define CAULK_PASSES_H

#include "capture/torch/sweep.h"

#include "capture/ledger/ledger.h"
#include "trace/writer.h"

enum { REMEMBERED_PASSES = 64, MAX_CALL_SITES = 256 };

struct pass {
    PyObject *roots; /* a tuple of tensors */
    uint32_t site;
    bool retains, creates;
};

struct passes {
    uint64_t count, walk_until;
    unsigned explained_failures;
    struct map used_holders;
    struct sweep sweep;
    struct past_pass {
        uint32_t site;
        uint64_t tick, thread, next_sequence;
    } past[REMEMBERED_PASSES];
    struct call_site {
        struct rec_backward facts;
        uint64_t published_passes;
        bool changed;
    } call_sites[MAX_CALL_SITES];
};

void passes_free(struct passes *passes);
void passes_begin(struct passes *passes, const struct pass *pass, struct ledger *ledger, struct writer *writer);
/* After a census has found a graph that awaits a backward pass: the next few are followed. */
void passes_await_use(struct passes *passes);
/* After PyTorch refused to go through a graph a second time. Marks that graph, and fills the census's last fields. */
void passes_explain_failure(struct passes *passes, const struct pass *pass, struct ledger *ledger,
                            struct rec_census *head);
/* How many have begun there. */
uint64_t passes_made_at(struct passes *passes, uint32_t site);
void passes_publish(struct passes *passes, struct writer *writer);

#endif
