/* loops.h: finds the turns of the program's loop from the stacks at which it allocates, for programs that have no
 * backward pass to count.
 *
 * A loop is a frame, known by the calls that lead to it; it turns when its instruction moves backwards between two
 * allocations. The loop followed is the outermost that turns often. */
#ifndef CAULK_LOOPS_H
#define CAULK_LOOPS_H

#include <stdbool.h>

#include "capture/cpython/place.h"

enum { MAX_LOOPS = 64, LOOPS_THREADS = 8 };

struct loops {
    /* The caller sets these, and zeroes the rest. A stack without any code of the user's is passed over. */
    bool (*is_user)(void *context, struct PyCodeObject *code);
    void *context;

    struct loop *followed;
    uint64_t all_turns;
    uint64_t bursting; /* a bit for each loop with a burst */
    uint64_t names[MAX_LOOPS];
    struct loop {
        uint64_t turns, last_turn;
        uint64_t burst, longest_burst; /* its turns since, and between, the turns of a loop around it */
        int depth;
    } at[MAX_LOOPS];
    struct last_stack {
        int depth;
        uint8_t first_user; /* the depth of its outermost frame of the user's */
        struct py_place places[PY_STACK_DEPTH];
    } last_stacks[LOOPS_THREADS];
};

struct loop_turn {
    uint64_t loop; /* a hash that names it, or 0 for no turn */
    uint64_t turns;
};

/* For each allocation. Returns the turn that the followed loop has just made, if any. */
struct loop_turn loops_observe(struct loops *loops, struct py_stack stack);

#endif
