/* clocks.h: counts the steps, and sums up the ledger between two samples.
 *
 * Each kind of step is a clock with its own count. A step of any clock is a tick of the ledger. */
#ifndef CAULK_CLOCKS_H
#define CAULK_CLOCKS_H

#include "capture/ledger/ledger.h"
#include "capture/schedule/loops.h"
#include "capture/schedule/schedule.h"

enum { MAX_CLOCKS = CLOCK_MARKED + 1 };

struct clock {
    uint64_t step, probes_step; /* the second: at which the probes were last written */
    bool calls_model;           /* a loop that calls none is only setting things up */
    struct rec_sample window;   /* the steps since the last sample; its tick is 0 while there are none */
    struct course course;
};

struct clocks {
    bool is_marked;   /* by the program, and the other clocks have stopped */
    uint64_t current; /* the last to end a whole step */
    uint64_t turns_in_step, nodes_before, highest_peak;
    uint64_t passes;     /* backward, since the optimizer's last step */
    uint64_t model_tick; /* at which a model was first called, plus 1 */
    uint64_t loop_names[MAX_LOOPS];
    struct clock at[MAX_CLOCKS];
};

uint64_t clocks_of_loop(struct clocks *clocks, uint64_t name);
/* Until an optimizer or a second backward pass has shown itself, a tick may fall in the middle of the first step. */
bool clocks_is_whole(const struct clocks *clocks, const struct ledger *ledger, uint64_t id, uint64_t step);
/* Ends that step and the ledger's tick, and adds them to the clock's window. Returns whether it was whole. */
bool clocks_tick(struct clocks *clocks, struct ledger *ledger, uint64_t id, uint64_t step, uint64_t now_us);

/* Puts the present moment into the head of a census. */
void clocks_date(const struct clocks *clocks, struct rec_census *head);

#endif
