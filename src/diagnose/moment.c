#include "diagnose/moment.h"

static const struct rec_census *census_of(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    static const struct rec_census none;
    const struct retention *r = evidence_census_of(e, anatomy);
    return r ? &r->census->head : &none;
}

static bool ends_with(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    if (anatomy->kind != ANATOMY_OUT_OF_MEMORY || e->out->signal) return false;
    for (const struct rec_anatomy *later = anatomy + 1; later <= vec_last(&e->trace->anatomies); later++)
        if (later->kind == ANATOMY_OUT_OF_MEMORY) return false;
    return e->out->ended == ENDED_OUT_OF_MEMORY || e->out->ends_in_failure;
}

static bool trains(const struct evidence *e, const struct rec_census *census)
{
    return census->flags & CENSUS_HAS_OPTIMIZER || e->trace->backwards.count;
}

bool moment_learns(const struct rec_anatomy *anatomy)
{
    return anatomy->phase != PHASE_FORWARD || (anatomy->before_forward && !anatomy->evaluation_bytes);
}

/* A loop's last turn has no end of its own, and falls to the training step that follows. */
static bool is_last_turn(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    if (anatomy->kind != ANATOMY_STEP || clock_is_loop(anatomy->clock) || anatomy->phase != PHASE_FORWARD) return false;
    const struct rec_sample *turn = NULL, *step = NULL;
    vec_each (sample, &e->trace->samples) {
        if (sample->tick >= census_of(e, anatomy)->tick) break;
        if (sample->clock == anatomy->clock) step = sample;
        turn = clock_is_loop(sample->clock) && !sample->calls_no_model ? sample : NULL;
    }
    return turn && step && REACHES(turn->tensor_peak, MOST, anatomy->bytes) &&
           !REACHES(step->tensor_peak, MOST, anatomy->bytes);
}

enum activity moment_activity(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    const struct rec_census *census = census_of(e, anatomy);
    /* The stack is that of the census, which follows a step's end; and a function's name is only a hint. */
    uint64_t seen =
        anatomy->kind == ANATOMY_STEP && !clock_is_loop(anatomy->clock) ? ACTIVITY_UNKNOWN : census->activity;
    bool learns = moment_learns(anatomy);
    if (seen == ACTIVITY_SETUP && !census->model_tick && !census->trained && !learns) return ACTIVITY_SETUP;
    if (seen == ACTIVITY_GENERATION || (seen == ACTIVITY_EVALUATION && !learns)) return (enum activity)seen;
    if (clock_is_loop(e->clock)) return ACTIVITY_INFERENCE;
    /* The settings are read at a failure. A model that was left in eval mode may be training all the same. */
    const struct settings *settings = &e->out->settings;
    if (anatomy->kind == ANATOMY_OUT_OF_MEMORY && !learns && settings_mode_is(settings, "evaluation") &&
        !settings_fact(settings, "skips checkpoints"))
        return ACTIVITY_EVALUATION;
    /* Beside the training, a loop has been calling the model, and no backward pass has come. */
    if ((census->trained && clock_is_loop(anatomy->clock) && !learns) || is_last_turn(e, anatomy) ||
        (census->trained && anatomy->evaluates))
        return ACTIVITY_EVALUATION;
    return trains(e, census) || (learns && !anatomy->evaluation_bytes) ? ACTIVITY_TRAINING : ACTIVITY_INFERENCE;
}

/* The census of a failure may come after the function that had it is gone. */
static bool has_had_optimizer(const struct evidence *e)
{
    EACH_CENSUS (r, e)
        if (r->census->head.flags & CENSUS_HAS_OPTIMIZER) return true;
    return false;
}

bool moment_awaits_outer_pass(const struct evidence *e)
{
    bool awaits = e->clock == CLOCK_BACKWARD && diagnosis_died(e->out) && has_had_optimizer(e);
    vec_each (site, &e->trace->backwards) awaits &= site->creating == site->passes;
    EACH_CENSUS (r, e) awaits &= !r->census->head.trained;
    return awaits;
}

static uint64_t steps_before(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    const struct rec_census *census = census_of(e, anatomy);
    /* Until an optimizer has stepped, the passes that accumulate its first gradients count as steps. */
    bool accumulates =
        e->clock == CLOCK_BACKWARD && has_had_optimizer(e) && !census->trained &&
        (e->steps <= MOST_ACCUMULATED || anatomy->phase == PHASE_OPTIMIZER || moment_awaits_outer_pass(e));
    if (accumulates && ends_with(e, anatomy) && !diagnosis_first(e->out, SEVERITY_LEAK)) return 0;
    if (clock_is_loop(e->clock) && ends_with(e, anatomy)) return e->steps;
    if (anatomy->clock == e->clock) return excess(anatomy->step, 1);
    uint64_t steps = e->clock == CLOCK_OPTIMIZER ? census->trained : 0;
    vec_each (sample, &e->trace->samples)
        if (sample->clock == e->clock && sample->tick <= census->tick) steps = max_u64(steps, sample->step);
    return steps;
}

static bool is_between_steps(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    if (moment_activity(e, anatomy) != ACTIVITY_EVALUATION) return false;
    const struct rec_census *census = census_of(e, anatomy);
    return (e->steps && !clock_is_loop(e->clock)) || (census->flags & CENSUS_HAS_OPTIMIZER && !census->trained);
}

uint64_t moment_step(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    if (!is_between_steps(e, anatomy)) return steps_before(e, anatomy) + 1;
    return clock_is_loop(e->clock) ? 1 : max_u64(1, steps_before(e, anatomy));
}

/* cuDNN asks for workspaces until one is granted, and the step goes on. */
static bool has_raised_errors(const struct evidence *e)
{
    const struct rec_device *last = NULL;
    vec_each (record, &e->trace->devices)
        if (record->failures) last = record;
    return !last || last->failures > last->hidden_failures;
}

/* A whole step, once the optimizer's state is there, stands for the run best. */
static uint64_t merit(const struct rec_anatomy *anatomy)
{
    bool is_typical = anatomy->kind == ANATOMY_STEP && anatomy->step > 1;
    return anatomy->bytes + (is_typical ? to_u64(TINY_SHARE * (double)anatomy->bytes) / 2 : 0);
}

const struct rec_anatomy *anatomy_of_peak(const struct evidence *e)
{
    const struct rec_anatomy *best = NULL, *failure = NULL;
    vec_each (anatomy, &e->trace->anatomies)
        if (anatomy->kind == ANATOMY_OUT_OF_MEMORY) failure = anatomy;
    if (failure && ends_with(e, failure)) return failure;

    struct map failed_steps = {0};
    bool has_raised = has_raised_errors(e), best_failed = false;
    vec_each (anatomy, &e->trace->anatomies)
        if (anatomy->kind == ANATOMY_OUT_OF_MEMORY && has_raised) map_put(&failed_steps, moment_step(e, anatomy), 1);
    vec_each (anatomy, &e->trace->anatomies) {
        bool failed = anatomy->kind == ANATOMY_OUT_OF_MEMORY ||
                      (failed_steps.count && map_get(&failed_steps, moment_step(e, anatomy)));
        bool is_better = !best                               ? true
                         : !anatomy->device != !best->device ? anatomy->device != 0
                         : failed != best_failed             ? !failed
                                                             : merit(anatomy) > merit(best);
        if (!is_better) continue;
        best = anatomy;
        best_failed = failed;
    }
    map_free(&failed_steps);
    return best;
}

void moment_date(const struct evidence *e, const struct rec_anatomy *peak)
{
    struct diagnosis *out = e->out;
    const struct rec_census *census = census_of(e, peak);
    out->activity = moment_activity(e, peak);
    out->peak.moment.step = moment_step(e, peak);
    out->is_before_training = is_between_steps(e, peak) && (clock_is_loop(e->clock) || !steps_before(e, peak));
    bool counts_passes = e->clock == CLOCK_OPTIMIZER || out->peak.moment.step <= census->passes;
    if (peak->kind == ANATOMY_OUT_OF_MEMORY && peak->phase != PHASE_OPTIMIZER && census->passes && counts_passes &&
        out->activity == ACTIVITY_TRAINING && e->clock != CLOCK_MARKED)
        out->pass = census->passes + 1;
}

const char *moment_when(struct arena *arena, const struct diagnosis *d)
{
    const char *step = arena_printf(arena, "%s", COUNT(d->peak.moment.step));
    if (d->activity == ACTIVITY_SETUP) return "while the model was being set up, before step 1";
    if (d->activity == ACTIVITY_GENERATION) return arena_printf(arena, "in step %s, while generating", step);
    if (d->activity != ACTIVITY_EVALUATION)
        return d->pass ? arena_printf(arena, "in step %s (its pass %s)", step, COUNT(d->pass))
                       : arena_printf(arena, "in step %s", step);
    if (d->is_before_training) return "in an evaluation before step 1";
    return clock_is_loop(d->clock) || !d->steps ? arena_printf(arena, "in step %s of an evaluation", step)
                                                : arena_printf(arena, "in an evaluation after step %s", step);
}
