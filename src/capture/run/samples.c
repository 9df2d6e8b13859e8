#include "capture/run/samples.h"

#include <time.h>

#include "base/util.h"
#include "capture/core/watch.h"
#include "capture/ledger/blocks.h"
#include "capture/ledger/nodes.h"
#include "capture/ledger/totals.h"
#include "capture/run/kernel_view.h"
#include "capture/run/schedule.h"

static struct budget due_budget, cheap_budget, sharing_budget, kernel_budget, survey_budget;
static uint64_t sharing_tick, kernel_step, survey_step, own_at_heaps, highest_peak;

void samples_add_tick(struct rec_sample *window, uint64_t clock, uint64_t step)
{
    struct extremes extremes = blocks_tick();
    uint64_t nodes_low = nodes.low, tick = blocks.tick;
    nodes.low = nodes.live;
    highest_peak = max_u64(highest_peak, extremes.peak);
    /* Until an optimizer has shown itself, parts of its first step pass for steps of other clocks. */
    if (step == 1) extremes.peak = highest_peak;

    window->tensor_low = window->tick ? min_u64(window->tensor_low, extremes.low) : extremes.low;
    window->nodes_low = window->tick ? min_u64(window->nodes_low, nodes_low) : nodes_low;
    if (extremes.peak >= window->tensor_peak) {
        window->tensor_peak = extremes.peak;
        window->carried_at_peak = extremes.carried_at_peak;
    }
    window->tick = tick;
    window->clock = clock;
    window->step = step;
}

static void charge(struct budget *budget, void (*read)(struct rec_sample *), struct rec_sample *sample)
{
    uint64_t start = watch_thread_time_us();
    read(sample);
    budget->spent_us += watch_thread_time_us() - start;
}

/* These readings come by the clock on the wall, which says nothing of how much the program has done meanwhile. */
static bool heaps_are_cheap(void)
{
    return (double)cheap_budget.spent_us <= 0.0005 * 1e6 * (double)clock() / CLOCKS_PER_SEC;
}

static struct rec_sample write_window(struct rec_sample *window)
{
    struct rec_sample sample = *window;
    writer_sample(&watch.writer, &sample);
    *window = (struct rec_sample){0};
    return sample;
}

/* A forked process's private size is followed more closely: it is all that shows pages being copied. */
static bool sharing_is_due(uint64_t tick)
{
    bool is_close = watch.process.is_forked && sharing_tick >= 8;
    return watch.has_company && (is_close ? 6 * tick > 7 * sharing_tick : tick > 2 * sharing_tick);
}

static bool is_next(uint64_t step, uint64_t last_step, uint64_t per_doubling)
{
    return step < last_step || (step - last_step) * per_doubling > last_step;
}

/* A verdict needs these, so a few are taken whatever they cost: the more there is to read, the likelier a leak. */
static void read_kernel(struct budget *budget, void (*read)(struct rec_sample *), struct rec_sample *window,
                        bool is_wanted, uint64_t *last_step)
{
    enum { FEWEST_PER_DOUBLING = 6 };
    bool is_needed = is_next(window->step, *last_step, FEWEST_PER_DOUBLING);
    if (!is_wanted || (!is_needed && !budget_allows(budget, 200000, 0.001))) return;
    charge(budget, read, window);
    *last_step = window->step;
}

struct rec_sample samples_write(struct rec_sample *window, enum heaps heaps)
{
    totals_read_sizes(window);
    /* Late in a run the next reading is far off, and the run may end before it. */
    if (heaps < HEAPS_DUE && own_at_heaps && window->own_bytes > own_at_heaps + MB) heaps = HEAPS_DUE;
    if (heaps == HEAPS_FOR_CENSUS)
        totals_read_heaps(window);
    else if (heaps == HEAPS_DUE && budget_allows(&due_budget, schedule_is_alert() ? 400000 : 150000, 0.001))
        charge(&due_budget, totals_read_heaps, window);
    else if (heaps == HEAPS_IF_CHEAP && heaps_are_cheap())
        charge(&cheap_budget, totals_read_heaps, window);
    if (heaps >= HEAPS_DUE) own_at_heaps = max_u64(own_at_heaps, window->own_bytes);
    bool is_close_look = heaps >= HEAPS_DUE || rec_sample_has_heaps(window);
    read_kernel(&kernel_budget, kernel_view_read, window, is_close_look, &kernel_step);
    read_kernel(&survey_budget, kernel_view_survey, window, is_close_look || is_next(window->step, survey_step, 16),
                &survey_step);
    if (sharing_is_due(window->tick) && budget_allows(&sharing_budget, 250000, 0.001)) {
        charge(&sharing_budget, totals_read_sharing, window);
        sharing_tick = window->tick;
    }
    return write_window(window);
}

struct rec_sample samples_write_last(struct rec_sample *window)
{
    if (watch.has_company) totals_read_sharing(window);
    return write_window(window);
}

void samples_forget(void)
{
    due_budget = cheap_budget = sharing_budget = kernel_budget = survey_budget = (struct budget){0};
    sharing_tick = kernel_step = survey_step = own_at_heaps = highest_peak = 0;
    kernel_view_forget();
}
