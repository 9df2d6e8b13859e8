#include "cli/fit/options.h"

#include <errno.h>
#include <math.h>

#include "base/seconds.h"
#include "base/util.h"
#include "cli/fit/proposals.h"
#include "cli/fix/cures.h"

/* Once one option is known, no trial is begun that would end later than SECONDS_IN_ALL after the start. */
enum { MOST_TRIALS = 14, SECONDS_IN_ALL = 150 };
/* Of a trial's steps: after an original that had to be stopped, and after one that came to its end. */
enum { SECONDS_OF_A_PART = 10, SECONDS_OF_A_WHOLE = 240 };

static int run_original(struct fitting *fitting, struct err *err)
{
    struct search *search = &fitting->search;
    bool is_simulated = search->trials.sandbox.machine.card_option;
    struct measure *m;
    struct variant variant = {is_simulated ? "as it is, on a card without a limit" : "as it is"};
    int result = measure_run(search, variant, fitting->bounds, true, &m, err);
    if (result) return result;
    trials_tell(m->trial, m->outcome == FIT_FITS, measure_outcome(&search->arena, m));
    if ((result = measure_check(search, m, err))) return result;
    fitting->original = m;
    fitting->fits = m->outcome == FIT_FITS;
    /* The other trials must get to where this one had its peak. */
    const struct diagnosis *run = &m->trial->diagnosis;
    fitting->bounds.least_steps = min_u64(run->peak.moment.step, run->steps) + 2;
    if (!m->trial->failure || m->trial->was_cut)
        fitting->bounds.seconds = m->trial->was_stopped || m->trial->was_cut ? SECONDS_OF_A_PART : SECONDS_OF_A_WHOLE;
    return 0;
}

/* The reserve is a cache, which on a card without a limit grows past what the tensors need. */
static int run_original_on_card(struct fitting *fitting, const struct measure **last, struct err *err)
{
    struct search *search = &fitting->search;
    const struct measure *free = *last = fitting->original;
    if (!search->trials.sandbox.machine.card_option || free->outcome != FIT_TOO_LARGE || free->trial->failure ||
        free->demand.allocated > free->room)
        return 0;
    struct measure *m;
    int result = measure_run(search, (struct variant){"as it is"}, fitting->bounds, false, &m, err);
    if (result) return result;
    trials_tell(m->trial, m->outcome == FIT_FITS, measure_outcome(&search->arena, m));
    fitting->fits = m->outcome == FIT_FITS;
    if (fitting->fits) fitting->original = m;
    *last = m;
    return 0;
}

static int by_merit(const void *left, const void *right)
{
    const struct option *a = *(struct option *const *)left, *b = *(struct option *const *)right;
    bool a_changes = a->effect.training == TRAINING_CHANGED, b_changes = b->effect.training == TRAINING_CHANGED;
    if (a->measure->outcome != b->measure->outcome) return ORDER(a->measure->outcome, b->measure->outcome);
    return a_changes != b_changes ? ORDER(a_changes, b_changes) : ORDER(a->price, b->price);
}

/* A smaller batch without accumulation takes more steps to the same place in the data. */
static struct bounds bounds_for(const struct fitting *fitting, const struct choice *choice)
{
    struct bounds bounds = fitting->bounds;
    bool trains = fitting->original->load.trainable;
    for (size_t i = 0; i < choice->count; i++) {
        const struct move *move = choice->moves[i];
        if (move->accumulates || move->knob != (trains ? KNOB_BATCH : KNOB_EVAL_BATCH)) continue;
        bounds.least_steps = to_u64(ceil((double)bounds.least_steps / move->turn));
        bounds.steps = to_u64(ceil((double)bounds.steps / move->turn));
    }
    return bounds;
}

static int try_option(struct fitting *fitting, const struct choice *choice, struct option *option, struct err *err)
{
    struct search *search = &fitting->search;
    struct variant variant = {option->change, &option->patch, NULL, &option->program, option->environment};
    struct measure *m;
    int result = measure_run(search, variant, bounds_for(fitting, choice), false, &m, err);
    if (result) return result;
    option->measure = m;
    trials_tell(m->trial, m->outcome == FIT_FITS, measure_outcome(&search->arena, m));
    if (m->outcome > FIT_GROWS) return 0;
    option->effect = effect_of(&search->arena, choice, measure_course(fitting->original), measure_course(m));
    if (search->best.reorders && option->effect.training == TRAINING_SAME) option->effect.training = TRAINING_ROUNDING;
    result = diffs_make(&search->trials.sandbox, &search->arena, &option->patch, &option->diffs, err);
    if (result) return result;
    (void)vec_add(&fitting->options, option);
    sort_in_place((void *)fitting->options.at, fitting->options.count, sizeof(struct option *), by_merit);
    return 0;
}

/* One that matters: it has a quarter of what is missing, or soon will. A knob sees to the graphs of a model in eval
 * mode. */
static bool has_fault(const struct measure *m)
{
    const struct diagnosis *run = &m->trial->diagnosis;
    uint64_t missing = excess(load_peak(&m->load), m->room);
    vec_each (finding, &run->findings)
        if (search_wants(finding) && run->peak.is_known && str_is(finding->device, run->peak.device) &&
            (finding->cause != CAUSE_GRAPH_UNUSED || (m->load.trainable && !m->tally.peak_is_evaluation)) &&
            REACHES(finding->bytes, LARGE_SHARE, missing))
            return true;
    return false;
}

/* `caulk fix` does this, with its own trials and its own proof. */
static int cure_faults(struct fitting *fitting, struct err *err)
{
    struct search *search = &fitting->search;
    struct trials *trials = &search->trials;
    trials->sandbox.is_unlimited = trials->sandbox.machine.card_option;
    trials->sandbox.withheld = 0;
    trials->patience = 0;
    trials->last_step = max_u64(fitting->bounds.steps, STEPS_ADVISED);
    int result = search_begin(search, err);
    if (!result) result = cures_find(search, NULL, err);
    trials->records_outputs = false;
    if (result || !search->cures.count) return result;
    struct text titles = {0};
    vec_each (cure, &search->cures) text_printf(&titles, "%s%s", titles.count ? ", " : "", cure->title);
    fitting->cure = (struct option){arena_take(&search->arena, &titles), search->best.patch, trials->program};
    return try_option(fitting, &(struct choice){0}, &fitting->cure, err);
}

/* A flag may have a knob's name, and turn nothing. */
static const struct move *idle_move(const struct choice *choice, const struct measure *before,
                                    const struct measure *after)
{
    for (size_t i = 0; i < choice->count; i++) {
        const struct move *move = choice->moves[i];
        const struct setting *old = settings_named(&before->trial->diagnosis.settings, move->setting, false);
        const struct setting *new = settings_named(&after->trial->diagnosis.settings, move->setting, false);
        bool is_of_size = move->knob == KNOB_BATCH || move->knob == KNOB_EVAL_BATCH;
        if (is_of_size ? before->tally.rows && after->tally.rows == before->tally.rows
                       : old && new && str_is(old->value, new->value))
            return move;
    }
    return NULL;
}

static void learn(struct fitting *fitting, const struct choice *choice, const struct measure *m)
{
    const struct move *idle = m && m->outcome == FIT_TOO_LARGE ? idle_move(choice, fitting->original, m) : NULL;
    enum lesson_kind kind = !m || m->outcome == FIT_FAILS || m->has_filled_host ? LESSON_FAILS
                            : m->outcome == FIT_TOO_LARGE                       ? LESSON_TOO_LARGE
                                                                                : LESSON_FITS;
    struct lesson lesson = {kind, *choice};
    if (m) lesson.load = m->load;
    const struct rec_anatomy *end = kind == LESSON_TOO_LARGE ? &m->trial->diagnosis.peak.moment : NULL;
    if (end && end->phase == PHASE_FORWARD) lesson.refused = end->requested;
    if (idle)
        planner_ban(&fitting->planner, idle);
    else
        planner_learn(&fitting->planner, lesson);
}

static int try_choices(struct fitting *fitting, double start, struct err *err)
{
    double longest = 0;
    for (int tried = 0; tried < MOST_TRIALS && fitting->options.count < fitting->most_options; tried++) {
        bool has_one = fitting->options.count;
        if (has_one && seconds_on(CLOCK_MONOTONIC) - start + longest > SECONDS_IN_ALL) break;
        struct choice choice;
        bool is_hopeful = planner_next(&fitting->planner, &choice);
        if (!is_hopeful && (has_one || !planner_last_resort(&fitting->planner, &choice))) break;
        struct option *option = arena_alloc(&fitting->search.arena, 1, sizeof *option);
        int result = proposals_make(fitting, &choice, option, err);
        if (!result && option->change) result = try_option(fitting, &choice, option, err);
        if (result) return result;
        const struct measure *m = option->measure;
        learn(fitting, &choice, m);
        if (m && m->outcome == FIT_TOO_LARGE && !m->has_filled_host) fitting->floor = option;
        /* No knob stops a leak. */
        if (m && m->outcome == FIT_GROWS) break;
        if (m) longest = fmax(longest, m->trial->seconds);
    }
    return 0;
}

/* The card's limit hides how much more the smallest version needs. */
static int weigh_floor(struct fitting *fitting, struct err *err)
{
    struct search *search = &fitting->search;
    struct option *floor = fitting->floor;
    if (fitting->options.count || !floor || !search->trials.sandbox.machine.card_option) return 0;
    struct variant variant = {"the last again, without a limit", &floor->patch, NULL, &floor->program,
                              floor->environment};
    struct measure *m;
    int result = measure_run(search, variant, fitting->bounds, true, &m, err);
    if (result) return result;
    trials_tell(m->trial, false, measure_outcome(&search->arena, m));
    floor->measure = m;
    /* It ran out of memory before it came to what the change had broken. */
    if (m->outcome == FIT_FAILS || m->has_filled_host) fitting->floor = NULL;
    return 0;
}

int options_find(struct fitting *fitting, struct err *err)
{
    double start = seconds_on(CLOCK_MONOTONIC);
    const struct measure *last = NULL;
    int result = run_original(fitting, err);
    if (!result) result = run_original_on_card(fitting, &last, err);
    if (result || fitting->fits) return result;
    const struct measure *seen = fitting->original;
    if (has_fault(seen) && (result = cure_faults(fitting, err))) return result;
    if (fitting->options.count) return 0;
    if (fitting->cure.measure && fitting->cure.measure->outcome == FIT_TOO_LARGE)
        last = seen = fitting->cure.measure;
    else
        fitting->cure = (struct option){0};
    fitting->planner.room = seen->room ? seen->room : seen->demand.allocated;
    planner_learn(&fitting->planner, (struct lesson){LESSON_TOO_LARGE, .load = seen->load});
    if (last != seen) planner_learn(&fitting->planner, (struct lesson){LESSON_TOO_LARGE, .load = last->load});
    result = proposals_list(fitting, seen, err);
    if (!result) result = try_choices(fitting, start, err);
    return result ? result : weigh_floor(fitting, err);
}
