#include "capture/schedule/clocks.h"

#include "base/util.h"

uint64_t clocks_of_loop(struct clocks *clocks, uint64_t name)
{
    size_t at = 0;
    while (clocks->loop_names[at] && clocks->loop_names[at] != name && at + 1 < MAX_LOOPS) at++;
    clocks->loop_names[at] = name;
    return CLOCK_FIRST_LOOP + at;
}

bool clocks_is_whole(const struct clocks *clocks, const struct ledger *ledger, uint64_t id, uint64_t step)
{
    if (!clock_is_loop(id)) return id != CLOCK_BACKWARD || step > 1;
    /* While a graph is only being added to, its backward pass may still come. */
    return !ledger->peak.forward_serial || 2 * ledger->nodes.low < clocks->nodes_before ||
           clocks->turns_in_step >= LONGEST_FORWARD_LOOP;
}

static void add_to_window(struct rec_sample *window, struct extremes extremes, uint64_t nodes_low)
{
    window->tensor_low = window->tick ? min_u64(window->tensor_low, extremes.low) : extremes.low;
    window->nodes_low = window->tick ? min_u64(window->nodes_low, nodes_low) : nodes_low;
    if (extremes.peak < window->tensor_peak) return;
    window->tensor_peak = extremes.peak;
    window->carried_at_peak = extremes.carried_at_peak;
}

bool clocks_tick(struct clocks *clocks, struct ledger *ledger, uint64_t id, uint64_t step, uint64_t now_us)
{
    bool is_whole = clocks_is_whole(clocks, ledger, id, step);
    if (is_whole) clocks->current = id;
    if (id == CLOCK_MARKED) clocks->is_marked = true;
    clocks->turns_in_step = clock_is_loop(id) ? clocks->turns_in_step + !is_whole : 0;

    struct extremes extremes = blocks_tick(&ledger->blocks);
    clocks->highest_peak = max_u64(clocks->highest_peak, extremes.peak);
    /* Until an optimizer has shown itself, parts of its first step pass for steps of other clocks. */
    if (step == 1) extremes.peak = clocks->highest_peak;
    struct clock *clock = &clocks->at[id];
    add_to_window(&clock->window, extremes, ledger->nodes.low);
    clocks->nodes_before = ledger->nodes.low = ledger->nodes.live;
    clock->window.tick = ledger->blocks.tick;
    clock->window.clock = id;
    clock->window.step = clock->step = step;
    clock->window.time_us = now_us;
    clock->window.calls_no_model = clock_is_loop(id) && !clock->calls_model;
    return is_whole;
}

void clocks_date(const struct clocks *clocks, struct rec_census *head)
{
    head->trained = clocks->at[clocks->is_marked ? CLOCK_MARKED : CLOCK_OPTIMIZER].step;
    head->passes = clocks->passes;
    head->model_tick = clocks->model_tick;
}
