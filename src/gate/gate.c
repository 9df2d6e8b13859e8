#include "gate/gate.h"

#include "base/units.h"
#include "base/util.h"
#include "report/report.h"

/* Beside an accepted leak, the totals' own error is not taken for another. */
#define LEAST_UNEXPLAINED_SHARE 0.25
#define LEAST_UNEXPLAINED_RATE 10000

__attribute__((format(printf, 3, 4))) static struct gate_check *add_check(struct gate *gate, enum gate_outcome outcome,
                                                                          const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vec_add(&gate->checks, (struct gate_check){outcome, arena_vprintf(&gate->arena, format, args)});
    va_end(args);
    if (outcome > gate->outcome) gate->outcome = outcome;
    return vec_last(&gate->checks);
}

const char *gate_gap_in(const struct diagnosis *d)
{
    if (d->blind_spots.count) return d->blind_spots.at[0];
    if (d->ended == ENDED_OUT_OF_MEMORY) return "the program ran out of memory";
    return diagnosis_died(d) ? "the program was killed" : NULL;
}

static const char *doubt_about_growth(struct gate *gate, const struct diagnosis *d)
{
    if (gate_gap_in(d)) return gate_gap_in(d);
    if (d->verdict == VERDICT_INCONCLUSIVE) return d->reason ? d->reason : "the verdict is inconclusive";
    double unexplained = d->growth.unexplained_per_step;
    vec_each (finding, &d->findings)
        if (finding->cause == CAUSE_UNEXPLAINED) unexplained -= finding->bytes_per_step;
    if (unexplained < LEAST_UNEXPLAINED_RATE || unexplained < LEAST_UNEXPLAINED_SHARE * d->growth.bytes_per_step)
        return NULL;
    return arena_printf(&gate->arena, "what is accepted leaves %s a step of the growth unexplained",
                        BYTES(unexplained));
}

static void check_findings(struct gate *gate, const struct diagnosis *d)
{
    bool minds_waste = gate->rules->fail_on == FAIL_ON_WASTE;
    size_t accepted = 0;
    vec_each (finding, &d->findings) {
        if (finding->severity > (minds_waste ? SEVERITY_WASTE : SEVERITY_LEAK)) continue;
        accepted += finding->is_accepted;
        if (finding->is_accepted) continue;
        const struct location *at = finding_place(finding);
        add_check(gate, GATE_FAILED, "%s[%s]%s", report_severity(finding->severity), cause_name(finding->cause),
                  at->file ? arena_printf(&gate->arena, " at %s", location_name(&gate->arena, at)) : "")
            ->finding = finding;
    }
    if (gate->checks.count) return;
    const char *doubt = doubt_about_growth(gate, d), *faults = minds_waste ? "leak or waste" : "leak";
    if (doubt)
        add_check(gate, GATE_UNDECIDED, "a %s cannot be ruled out: %s", faults, doubt);
    else
        add_check(gate, GATE_PASSED, "no %s%s%s", faults,
                  accepted ? arena_printf(&gate->arena, " but the %zu accepted", accepted) : "",
                  d->ended == ENDED_RUNNING ? " so far" : "");
}

uint64_t gate_peak(const struct diagnosis *d, const char *scope)
{
    struct highest highest = report_highest(d);
    if (!scope[0] || str_is(scope, "tensors")) return scope[0] ? highest.tensors : highest.in_use;
    uint64_t peak = 0;
    vec_each (device, &d->devices)
        if (str_starts(device->name, scope) && strchr(":", device->name[strlen(scope)]))
            peak = max_u64(peak, max_u64(device->peak_allocated, device->allocated));
    return peak;
}

static void check_limit(struct gate *gate, const struct diagnosis *d, const struct gate_limit *limit)
{
    uint64_t peak = gate_peak(d, limit->scope);
    const char *what = !limit->scope[0]                  ? "the peak in use"
                       : str_is(limit->scope, "tensors") ? "the peak of tensors"
                                                         : arena_printf(&gate->arena, "the peak on %s", limit->scope);
    const char *doubt = gate_gap_in(d);
    if (!doubt && (!peak || (!limit->scope[0] && !report_highest(d).has_heaps))) doubt = "it was not measured";
    if (!doubt && d->growth.highest.starts_late) doubt = "the history begins late, so an earlier peak would not show";
    if (!doubt && !limit->scope[0] && report_highest(d).by_kernel > limit->bytes)
        doubt =
            arena_printf(&gate->arena, "the kernel saw about %s, between caulk's readings or in a process without them",
                         BYTES(report_highest(d).by_kernel));
    struct gate_check *check;
    if (peak > limit->bytes)
        check = add_check(gate, GATE_FAILED, "%s, %s, is %s over the limit of %s", what, BYTES(peak),
                          BYTES(peak - limit->bytes), BYTES(limit->bytes));
    else if (doubt)
        check = add_check(gate, GATE_UNDECIDED, "%s may be over the limit of %s: %s", what, BYTES(limit->bytes), doubt);
    else
        check = add_check(gate, GATE_PASSED, "%s%s, %s, is within the limit of %s", what,
                          d->ended == ENDED_RUNNING ? " so far" : "", BYTES(peak), BYTES(limit->bytes));
    check->limit = limit;
    check->peak = peak;
}

static struct gate_check *check_fit(struct gate *gate, const struct diagnosis *d)
{
    const struct simulation *s = d->simulation;
    if (s && s->answer == ANSWER_DOES_NOT_FIT)
        return add_check(gate, GATE_FAILED, "it does not fit: it needs %s%s, and the card has %s",
                         s->needs_more ? "at least " : "", BYTES(s->needed), BYTES(s->bytes));
    if (d->ended == ENDED_OUT_OF_MEMORY) return add_check(gate, GATE_FAILED, "it does not fit: it ran out of memory");
    if (d->ends_in_failure)
        return add_check(gate, GATE_FAILED, "it does not fit: it ran out of memory, and did nothing more");
    vec_each (device, &d->devices)
        if (device->failures && s)
            return add_check(gate, GATE_FAILED, "it does not fit: it ran out of memory on %s, and went on",
                             device->name);
    const char *doubt = gate_gap_in(d);
    if (s && s->answer != ANSWER_FITS) doubt = s->reason ? s->reason : "it is too close to tell";
    if (doubt) return add_check(gate, GATE_UNDECIDED, "it may not fit: %s", doubt);
    if (!s) return add_check(gate, GATE_PASSED, "it did not run out of memory");
    return add_check(gate, GATE_PASSED, "it fits, with %s to spare", BYTES(excess(s->bytes, s->needed + s->margin)));
}

struct gate gate_judge(const struct gate_rules *rules, const struct diagnosis *diagnosis)
{
    struct gate gate = {.rules = rules};
    if (rules->fail_on) check_findings(&gate, diagnosis);
    for (size_t i = 0; i < rules->limit_count; i++) check_limit(&gate, diagnosis, &rules->limits[i]);
    bool is_too_large = diagnosis->simulation && diagnosis->simulation->answer == ANSWER_DOES_NOT_FIT;
    if (rules->must_fit || (gate_is_on(rules) && is_too_large)) check_fit(&gate, diagnosis)->is_of_fit = true;
    return gate;
}

int gate_exit_status(const struct gate *gate)
{
    if (gate->outcome == GATE_FAILED) return EXIT_GATE_FAILED;
    return gate->outcome == GATE_UNDECIDED && !gate->rules->allows_inconclusive ? EXIT_GATE_UNDECIDED : 0;
}

bool gate_fails_on(const struct gate *gate, const struct finding *finding)
{
    vec_each (check, &gate->checks)
        if (check->finding == finding) return true;
    return false;
}

void gate_free(struct gate *gate)
{
    vec_free(&gate->checks);
    arena_free(&gate->arena);
}
