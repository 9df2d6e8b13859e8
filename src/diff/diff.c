#include "diff/diff.h"

#include <math.h>

#include "base/util.h"
#include "diff/match.h"
#include "gate/gate.h"
#include "report/figures.h"

/* Two runs of one program differ by less. Tensors are counted exactly, and the heaps are not. */
#define NOISE_IN_RATE 256.0
#define NOISE_IN_TENSORS 1e5
#define NOISE_IN_USE 5e6

static enum change compare(double before, double after, double tolerance, double noise)
{
    if (fabs(after - before) <= fmax(noise, tolerance * before)) return CHANGE_SAME;
    return after > before ? CHANGE_WORSE : CHANGE_BETTER;
}

static bool is_fault(const struct finding *finding)
{
    return finding && finding->severity != SEVERITY_NOTE;
}

/* Why what a run does not show may still be there, or NULL. */
static const char *doubt_about(const struct diagnosis *d)
{
    if (gate_gap_in(d)) return gate_gap_in(d);
    if (d->verdict == VERDICT_INCONCLUSIVE) return d->reason ? d->reason : "it has no verdict";
    return NULL;
}

static void add_pair(struct diff *diff, const struct finding *a, const struct finding *b, double tolerance)
{
    if (!is_fault(a) && !is_fault(b)) return;
    enum change change;
    if (!is_fault(a))
        change = CHANGE_NEW;
    else if (!is_fault(b))
        change = doubt_about(diff->after) ? CHANGE_UNKNOWN : CHANGE_GONE;
    else if (a->severity != b->severity)
        change = b->severity == SEVERITY_LEAK ? CHANGE_WORSE
                 : doubt_about(diff->after)   ? CHANGE_UNKNOWN
                                              : CHANGE_BETTER;
    else if (b->severity == SEVERITY_LEAK)
        change = compare(a->bytes_per_step, b->bytes_per_step, tolerance, NOISE_IN_RATE);
    else
        change = compare((double)a->bytes, (double)b->bytes, tolerance, NOISE_IN_TENSORS);
    (void)vec_add(&diff->pairs, (struct diff_pair){a, b, change});
}

struct candidate {
    size_t before, after;
    double score;
};

static int best_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->score != b->score) return ORDER(b->score, a->score);
    return a->before != b->before ? ORDER(a->before, b->before) : ORDER(a->after, b->after);
}

static int as_shown(const void *left, const void *right)
{
    const struct diff_pair *a = left, *b = right;
    /* Within one change, all subjects are of one run, which has them in order of cost. */
    return a->change != b->change ? ORDER(a->change, b->change)
                                  : ORDER((uintptr_t)diff_subject(a), (uintptr_t)diff_subject(b));
}

static void pair_findings(struct diff *diff, double tolerance)
{
    const struct finding *before = diff->before->findings.at, *after = diff->after->findings.at;
    size_t before_count = diff->before->findings.count, after_count = diff->after->findings.count;
    VEC(struct candidate) candidates = {0};
    for (size_t i = 0; i < before_count; i++) {
        for (size_t j = 0; j < after_count; j++) {
            double score = is_fault(&before[i]) || is_fault(&after[j]) ? match_score(&before[i], &after[j]) : 0;
            if (score > 0) (void)vec_add(&candidates, (struct candidate){i, j, score});
        }
    }
    vec_sort(&candidates, best_first);
    bool *before_is_taken = arena_alloc(&diff->arena, before_count + after_count + 1, sizeof(bool));
    bool *after_is_taken = before_is_taken + before_count;
    vec_each (pair, &candidates) {
        if (before_is_taken[pair->before] || after_is_taken[pair->after]) continue;
        before_is_taken[pair->before] = after_is_taken[pair->after] = true;
        add_pair(diff, &before[pair->before], &after[pair->after], tolerance);
    }
    for (size_t i = 0; i < before_count; i++)
        if (!before_is_taken[i]) add_pair(diff, &before[i], NULL, tolerance);
    for (size_t j = 0; j < after_count; j++)
        if (!after_is_taken[j]) add_pair(diff, NULL, &after[j], tolerance);
    vec_sort(&diff->pairs, as_shown);
    vec_free(&candidates);
}

static bool has_accepted_leak(const struct diagnosis *d)
{
    vec_each (finding, &d->findings)
        if (finding->is_accepted && finding->severity == SEVERITY_LEAK) return true;
    return false;
}

static void compare_growth(struct diff *diff, double tolerance)
{
    double before = figures_rate(diff->before), after = figures_rate(diff->after);
    enum change change = compare(before, after, tolerance, NOISE_IN_RATE);
    if (diff->before->verdict == VERDICT_INCONCLUSIVE || diff->after->verdict == VERDICT_INCONCLUSIVE)
        change = CHANGE_UNKNOWN;
    (void)vec_add(&diff->figures, (struct diff_figure){"growth", "growth a step", before, after, change,
                                                       .counts = !has_accepted_leak(diff->after)});
}

/* A run that grows has the higher peak for being longer, and one that was cut short may not have reached its own. */
static bool is_down_to_length(const struct diagnosis *higher, const struct diagnosis *lower)
{
    return (higher->verdict == VERDICT_GROWING && higher->steps > lower->steps) || gate_gap_in(lower);
}

static void add_peak(struct diff *diff, const char *key, const char *label, const char *scope, double tolerance)
{
    double before = (double)gate_peak(diff->before, scope), after = (double)gate_peak(diff->after, scope);
    if (!before && !after) return;
    enum change change = compare(before, after, tolerance, scope[0] ? NOISE_IN_TENSORS : NOISE_IN_USE);
    if (!before || !after || (change == CHANGE_WORSE && is_down_to_length(diff->after, diff->before)) ||
        (change == CHANGE_BETTER && is_down_to_length(diff->before, diff->after)))
        change = CHANGE_UNKNOWN;
    (void)vec_add(&diff->figures, (struct diff_figure){key, label, before, after, change, .counts = true});
}

static void compare_parts(struct diff *diff, double tolerance)
{
    const struct peak *a = &diff->before->peak, *b = &diff->after->peak;
    for (enum category c = 0; c < CATEGORY_COUNT && a->is_known && b->is_known; c++) {
        double before = (double)a->parts[c], after = (double)b->parts[c];
        if (a->parts[c] || b->parts[c])
            (void)vec_add(&diff->figures,
                          (struct diff_figure){peak_category_key(c), peak_category_name(c), before, after,
                                               compare(before, after, tolerance, NOISE_IN_TENSORS), .is_part = true});
    }
}

static void account_for_peak(struct diff *diff, double tolerance)
{
    const struct peak *a = &diff->before->peak, *b = &diff->after->peak;
    double before = (double)a->moment.bytes, after = (double)b->moment.bytes;
    if (!a->is_known || !b->is_known || compare(before, after, tolerance, NOISE_IN_TENSORS) == CHANGE_SAME) return;
    double least = fmax(NOISE_IN_TENSORS, SMALL_SHARE * fabs(after - before));
    diff->modules = shifts_of_modules(&diff->arena, a, b, least);
    diff->operators = shifts_of_operators(a, b, least);
}

static void compare_devices(struct diff *diff, const struct diagnosis *run, double tolerance)
{
    vec_each (device, &run->devices) {
        const char *key = arena_printf(&diff->arena, "peak_%s", device->name);
        bool is_new = device->name[0];
        vec_each (figure, &diff->figures) is_new = is_new && !str_is(figure->key, key);
        if (is_new)
            add_peak(diff, key, arena_printf(&diff->arena, "peak on %s", device->name), device->name, tolerance);
    }
}

/* An older trace has none, which is no difference. */
static void compare_settings(struct diff *diff)
{
    const struct settings *a = &diff->before->settings, *b = &diff->after->settings;
    if (!a->count || !b->count) return;
    vec_each (old, a) {
        bool is_package = old->knob == KNOB_PACKAGE;
        const struct setting *new = settings_named(b, old->name, is_package);
        if (settings_shows(a, old) && (!new || !str_is(old->value, new->value)))
            (void)vec_add(&diff->settings,
                          (struct diff_setting){old->name, old->value, new ? new->value : NULL, is_package});
    }
    vec_each (new, b) {
        bool is_package = new->knob == KNOB_PACKAGE;
        if (settings_shows(b, new) && !settings_named(a, new->name, is_package))
            (void)vec_add(&diff->settings, (struct diff_setting){new->name, NULL, new->value, is_package});
    }
}

static void add_caveats(struct diff *diff)
{
    const struct diagnosis *a = diff->before, *b = diff->after;
    if (doubt_about(a))
        (void)vec_add(&diff->caveats, arena_printf(&diff->arena, "the earlier run may have more: %s", doubt_about(a)));
    if (doubt_about(b))
        (void)vec_add(&diff->caveats, arena_printf(&diff->arena, "the later run may have more: %s", doubt_about(b)));
    if (a->steps != b->steps && (a->verdict == VERDICT_GROWING || b->verdict == VERDICT_GROWING))
        (void)vec_add(&diff->caveats, "the runs differ in length, and the peak of one that grows depends on that");
    if (a->steps && b->steps && a->step_unit && b->step_unit && !str_is(a->step_unit, b->step_unit))
        (void)vec_add(&diff->caveats,
                      arena_printf(&diff->arena, "a step was each %s, and is now each %s", a->step_unit, b->step_unit));
}

static enum change outcome_of(const struct diff *diff)
{
    bool has[CHANGE_SAME + 1] = {0};
    vec_each (figure, &diff->figures)
        if (figure->counts) has[figure->change] = true;
    vec_each (pair, &diff->pairs)
        if (!diff_subject(pair)->is_accepted || pair->change > CHANGE_WORSE) has[pair->change] = true;
    bool ran_out = diff->before->ended == ENDED_OUT_OF_MEMORY, runs_out = diff->after->ended == ENDED_OUT_OF_MEMORY;
    if (has[CHANGE_NEW] || has[CHANGE_WORSE] || (runs_out && !ran_out)) return CHANGE_WORSE;
    if (doubt_about(diff->after)) return CHANGE_UNKNOWN;
    return has[CHANGE_GONE] || has[CHANGE_BETTER] || ran_out ? CHANGE_BETTER : CHANGE_SAME;
}

struct diff diff_compare(const struct diagnosis *before, const struct diagnosis *after, double tolerance)
{
    struct diff diff = {before, after};
    compare_growth(&diff, tolerance);
    add_peak(&diff, "peak_in_use", "peak in use", "", tolerance);
    add_peak(&diff, "peak_tensors", "peak of tensors", "tensors", tolerance);
    compare_parts(&diff, tolerance);
    compare_devices(&diff, before, tolerance);
    compare_devices(&diff, after, tolerance);
    account_for_peak(&diff, tolerance);
    pair_findings(&diff, tolerance);
    compare_settings(&diff);
    add_caveats(&diff);
    diff.outcome = outcome_of(&diff);
    return diff;
}

int diff_exit_status(const struct diff *diff)
{
    return diff->outcome == CHANGE_WORSE ? EXIT_GATE_FAILED : diff->outcome == CHANGE_UNKNOWN ? EXIT_GATE_UNDECIDED : 0;
}

void diff_free(struct diff *diff)
{
    vec_free(&diff->figures);
    vec_free(&diff->pairs);
    vec_free(&diff->settings);
    vec_free(&diff->caveats);
    arena_free(&diff->arena);
}
