/* loops.h: finds the turns of the program's loop from the stacks at which it allocates, for programs that have no
 * backward pass to count.
 *
 * A loop is a frame, known by the calls that lead to it; it turns when its instruction moves backwards between two
 * allocations. The loop followed is the outermost that turns often. Needs the lock. */
#ifndef CAULK_LOOPS_H
#define CAULK_LOOPS_H

#include "capture/cpython/internals.h"

enum { MAX_LOOPS = 64 };

struct loop_turn {
    uint64_t loop; /* a hash that names it */
    uint64_t turns;
};

/* True if the followed loop has just turned. */
bool loops_observe(struct py_frame *top, struct loop_turn *turn);
void loops_forget(void);

#endif
