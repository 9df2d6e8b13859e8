/* passes.h: what each backward pass does to the graph.
 *
 * A plain pass leaves its own evidence, in the saved tensors that it frees, and costs nothing here. The graph is walked
 * only around retain_graph, after a census has seen a graph waiting, and when a pass fails. Needs the GIL. */
#ifndef CAULK_PASSES_H
#define CAULK_PASSES_H

#include "capture/cpython/internals.h"
#include "trace/records.h"

struct pass {
    PyObject *roots; /* a tuple of tensors */
    uint32_t site;
    bool retains, creates;
};

void passes_begin(const struct pass *pass);
/* For the journal, under the lock: the ledger's part of that. */
void passes_book(uint32_t site, uint64_t thread);
/* After PyTorch refused to go through a graph a second time. Marks that graph, and fills the census's last fields. */
void passes_explain_failure(const struct pass *pass, struct rec_census *head);
/* How many have begun there. */
uint64_t passes_made_at(uint32_t site);
void passes_publish(void);
void passes_forget(void);

#endif
