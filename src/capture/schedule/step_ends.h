/* step_ends.h: decides which of the program's events end a step, where it does not mark them itself.
 *
 * The optimizer's calls do, else backward passes, else the turns of a loop. A lesser kind of event counts only once the
 * better ones have been silent for unusually long. */
#ifndef CAULK_STEP_ENDS_H
#define CAULK_STEP_ENDS_H

#include <stdbool.h>
#include <stdint.h>

/* How long a better kind of event has been missing, counted in those of a lesser one. */
struct silence {
    uint64_t length, longest;
    bool ever_broken;
};

struct step_ends {
    struct silence allocations_without_backward, passes_without_optimizer;
    uint32_t site, rival_site, rival_calls; /* of optimizers' calls */
    bool backward_since, backward_ever;
};

/* For each allocation of a forward pass: whether the turns of a loop count now. */
bool step_ends_seek_loops(struct step_ends *ends);
/* `allocations` are those since the program's first forward pass began. */
void step_ends_begin_backward(struct step_ends *ends, uint64_t allocations);
/* Whether the pass that has ended is a step. */
bool step_ends_at_backward(struct step_ends *ends);
/* How many steps an optimizer's call from this line of the user's has ended. */
unsigned step_ends_at_optimizer(struct step_ends *ends, uint32_t site, bool is_first);

#endif
