/* weights.h: what the nodes between a loss and one of its terms do to that term's gradient. Needs the GIL and a guard.
 */
#ifndef CAULK_WEIGHTS_H
#define CAULK_WEIGHTS_H

#include "capture/ledger/ledger.h"

struct weight {
    uint64_t settled; /* the number of the last node that weights the term, apart from those in `scale`; or 0 */
    double scale;     /* the plain factors that came after all the terms; 0 where no way has arrived yet */
    bool is_averaged;
};

/* The weight of the node's inputs, given its own. `last_term` is the number of the last term's head. */
struct weight weights_below(const struct ledger *ledger, const void *node, struct weight weight, uint64_t last_term);
/* Adds a further way from the loss to the same node. */
void weights_join(struct weight *weight, struct weight other);

#endif
