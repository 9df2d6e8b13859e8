/* clocks.h: which of the things that a trace counts are the program's steps. */
#ifndef CAULK_CLOCKS_H
#define CAULK_CLOCKS_H

#include "diagnose/evidence.h"

enum { MAX_CLOCKS = CLOCK_MARKED + 1 };

/* How far one clock ran, and when. */
struct stretch {
    uint64_t clock, steps, samples, start_us, end_us;
    uint64_t first_tick, last_tick;
    bool calls_no_model;
};

/* `clocks` has MAX_CLOCKS stretches, which start zeroed. */
void clocks_measure(const struct trace *trace, struct stretch *clocks);
const struct stretch *clocks_main(const struct stretch *clocks, bool loops_are_steps);
/* If so, the turns of its loops are no steps. */
bool clocks_ended_before_backward(const struct evidence *e);
/* Makes it the clock of the evidence and of the diagnosis. */
void clocks_count_steps_by(struct evidence *e, const struct stretch *clock);

#endif
