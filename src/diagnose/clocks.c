#include "diagnose/clocks.h"

static uint64_t duration(const struct stretch *stretch)
{
    return excess(stretch->end_us, stretch->start_us);
}

/* A loop that calls no model, and is over before one is called, was getting the data or the weights ready. */
static void drop_set_up(const struct trace *trace, struct stretch *clocks)
{
    uint64_t work_tick = trace->censuses.count ? vec_last(&trace->censuses)->head.model_tick : 0;
    for (const struct stretch *loop = clocks + CLOCK_FIRST_LOOP; loop < clocks + CLOCK_MARKED && work_tick; loop++)
        if (!loop->calls_no_model) work_tick = max_u64(work_tick, loop->first_tick);
    for (struct stretch *loop = clocks + CLOCK_FIRST_LOOP; loop < clocks + CLOCK_MARKED; loop++)
        if (loop->calls_no_model && loop->last_tick < work_tick) *loop = (struct stretch){0};
}

void clocks_measure(const struct trace *trace, struct stretch *clocks)
{
    vec_each (sample, &trace->samples) {
        if (sample->clock >= MAX_CLOCKS) continue;
        struct stretch *clock = &clocks[sample->clock];
        if (!clock->samples) *clock = (struct stretch){.start_us = sample->time_us, .first_tick = sample->tick};
        clock->samples++;
        clock->clock = sample->clock;
        clock->steps = sample->step;
        clock->end_us = sample->time_us;
        clock->last_tick = sample->tick;
        clock->calls_no_model = sample->calls_no_model;
    }
    drop_set_up(trace, clocks);
}

/* What prepares each turn of a loop that calls the model has that loop's last turn too, and so ends later. */
static bool comes_after(const struct stretch *later, const struct stretch *earlier)
{
    bool may_be_inside = later->calls_no_model && !earlier->calls_no_model;
    uint64_t start_us = may_be_inside ? max_u64(later->start_us, earlier->end_us) : later->start_us;
    return EXCEEDS(excess(later->end_us, start_us), NOTABLE_SHARE, duration(earlier));
}

/* The program's own marks, or training, if there was any to speak of. Otherwise the last loop that ran long enough:
 * those before it set it up. */
const struct stretch *clocks_main(const struct stretch *clocks, bool loops_are_steps)
{
    const struct stretch *training = &clocks[CLOCK_OPTIMIZER], *backward = &clocks[CLOCK_BACKWARD], *loop = NULL;
    if (clocks[CLOCK_MARKED].samples) return &clocks[CLOCK_MARKED];
    if (!training->samples || (backward->samples >= STEPS_FOR_A_VERDICT && backward->end_us > training->end_us &&
                               excess(backward->end_us, training->end_us) > 2 * duration(training)))
        training = backward;
    if (!loops_are_steps) return training;
    for (const struct stretch *clock = clocks + CLOCK_FIRST_LOOP; clock < clocks + MAX_CLOCKS; clock++) {
        bool is_long = clock->samples >= STEPS_FOR_A_VERDICT,
             best_is_long = loop && loop->samples >= STEPS_FOR_A_VERDICT;
        if (!clock->samples || (best_is_long && !is_long)) continue;
        if (!loop || is_long != best_is_long ||
            (clock->end_us > loop->end_us ? comes_after(clock, loop) : !comes_after(loop, clock)))
            loop = clock;
    }
    if (!training->samples) return loop ? loop : training;
    bool outlasts =
        loop && loop->samples >= STEPS_FOR_A_VERDICT &&
        !REACHES(duration(training), LARGE_SHARE, excess(loop->end_us, max_u64(loop->start_us, training->end_us)));
    return outlasts ? loop : training;
}

/* The only backward pass failed without touching any graph that a census had found waiting. */
static bool backward_went_elsewhere(const struct evidence *e)
{
    if (e->out->ended != ENDED_EXCEPTION || e->trace->backwards.count != 1 || e->trace->uses.count) return false;
    vec_each (sample, &e->trace->samples)
        if (sample->clock < CLOCK_FIRST_LOOP) return false;
    return true;
}

/* A training program that is cut short while it sets up, or in a long forward pass, has a loop that only grows. That is
 * no leak: its backward pass had yet to come. A loader's worker never has one. */
bool clocks_ended_before_backward(const struct evidence *e)
{
    if (e->out->ended == ENDED_EXIT || e->trace->process.role == ROLE_WORKER) return false;
    if (!e->census_count) return true;
    if (backward_went_elsewhere(e)) return false;
    if (e->trace->anatomies.count && vec_last(&e->trace->anatomies)->kind == ANATOMY_OUT_OF_MEMORY &&
        vec_last(&e->trace->anatomies)->phase != PHASE_FORWARD)
        return true;
    const struct retention *r = &e->retentions[e->census_count - 1];
    if (r->census->head.kind == CENSUS_RELEASE && e->census_count > 1) r--;
    const struct amounts *all = &r->subtree[0];
    vec_each (anatomy, &e->trace->anatomies)
        if (2 * anatomy->evaluation_bytes > all->unused_bytes) return false;
    bool trains = r->census->head.flags & CENSUS_HAS_OPTIMIZER;
    for (uint32_t v = 1; v < r->size; v++) trains = trains || retention_group(r, v)->flags & GROUP_OPTIMIZER;
    vec_each (source, &e->trace->sources) trains = trains || strstr(trace_string(e->trace, source->text), "backward(");
    /* Loading the data can be what runs out of memory, and that loop is then the one to look at. */
    bool is_setting_up = !e->trace->backwards.count && (all->nodes || e->out->ended != ENDED_OUT_OF_MEMORY);
    return trains && (all->unused_bytes || is_setting_up);
}

void clocks_count_steps_by(struct evidence *e, const struct stretch *clock)
{
    evidence_count_by(e, clock->clock, clock->steps);
    e->out->clock = e->clock;
    e->out->steps = e->steps;
    e->out->step_unit = clock_unit(e->clock);
}
