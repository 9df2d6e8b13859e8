#include "report/phrasing.h"

#include <math.h>

#include "base/units.h"
#include "base/util.h"
#include "report/figures.h"

static const char *describe_ending(struct arena *arena, const struct diagnosis *d)
{
    switch (d->ended) {
    case ENDED_RUNNING:
        return " so far";
    case ENDED_EXCEPTION:
        return arena_printf(arena, ", ended by %s", d->exception ? d->exception : "an exception");
    case ENDED_STOPPED:
        return ", then stopped as asked";
    case ENDED_OUT_OF_MEMORY:
        return d->signal ? ", then killed for memory" : ", then out of memory";
    case ENDED_SIGNAL:
        if (!d->exception && !d->signal) return ", then killed";
        return d->exception
                   ? ", interrupted"
                   : arena_printf(arena, ", ended by signal %d: %s", (int)d->signal, strsignal((int)d->signal));
    default:
        return "";
    }
}

static const char *describe_steps(struct arena *arena, const struct diagnosis *d)
{
    if (!d->steps && d->ended == ENDED_EXIT) return "";
    const char *counted = !d->steps || d->clock == CLOCK_OPTIMIZER ? ""
                          : d->clock == CLOCK_MARKED               ? ", counted by caulk.step()"
                          : clock_is_loop(d->clock)                ? ", counted as turns of the loop"
                                                                   : ", counted as backward passes";
    return arena_printf(arena, "%s step%s%s%s", COUNT(d->steps), plural(d->steps), counted, describe_ending(arena, d));
}

static const char *describe_forecast(struct arena *arena, const struct diagnosis *d)
{
    struct forecast forecast = figures_forecast(d);
    return !forecast.is_known ? ""
                              : arena_printf(arena, "; %s is full near step %s, in %s", BYTES(d->growth.limit),
                                             COUNT(forecast.step), units_seconds(forecast.seconds).s);
}

static const char *name_process(struct arena *arena, const struct diagnosis *d, const char *preposition)
{
    return str_is(d->process.role, "main") ? "" : arena_printf(arena, " %s %s", preposition, d->process.name);
}

struct headline phrasing_headline(struct arena *arena, const struct diagnosis *d)
{
    const char *steps = describe_steps(arena, d);
    if (d->verdict == VERDICT_GROWING)
        return (struct headline){STYLE_BAD,
                                 arena_printf(arena, "%s is growing by %s a step%s",
                                              figures_only_resident_grows(d) ? "resident memory" : "memory",
                                              BYTES(figures_rate(d)), name_process(arena, d, "in")),
                                 "", arena_printf(arena, "%s%s", steps, describe_forecast(arena, d))};
    if (d->ended == ENDED_OUT_OF_MEMORY) {
        bool is_dated = d->peak.is_known && d->peak.moment.kind != ANATOMY_STEP;
        const char *when = is_dated ? arena_printf(arena, " in step %s", COUNT(d->peak.moment.step)) : "";
        return (struct headline){STYLE_BAD,
                                 arena_printf(arena, "%s%s%s", d->signal ? "killed for memory" : "out of memory", when,
                                              name_process(arena, d, "on")),
                                 d->verdict == VERDICT_STEADY ? ", though nothing grows from step to step" : "", ""};
    }
    if (d->verdict == VERDICT_INCONCLUSIVE) return (struct headline){STYLE_WARN, "no verdict: ", d->reason, steps};
    if (!d->findings.count || d->findings.at->severity != SEVERITY_WASTE)
        return (struct headline){STYLE_GOOD, "memory is steady", "", steps};
    return (struct headline){
        STYLE_WARN, arena_printf(arena, "memory is steady, but %s is held needlessly", BYTES(d->findings.at->bytes)),
        "", steps};
}

const char *phrasing_rate(struct arena *arena, const struct diagnosis *d, const struct finding *leak)
{
    double total = d->growth.bytes_per_step, share = total > 0 ? 100 * leak->bytes_per_step / total : 0;
    bool is_part = leak->process.pid == d->process.pid && !str_is(leak->cause, "heap-fragmented") && share >= 1;
    const char *part = is_part ? arena_printf(arena, ", %.0f%% of the growth", fmin(share, 100)) : "";
    if (leak->more_holders)
        part = arena_printf(arena, "%s; this line fills %zu holders, with %s in all", part, leak->more_holders + 1,
                            BYTES(leak->bytes));
    return arena_printf(arena, "%s a step%s", BYTES(leak->bytes_per_step), part);
}

const char *phrasing_fact(struct arena *arena, const struct diagnosis *d, const struct finding *finding,
                          const struct fact *fact)
{
    bool is_dated = str_is(fact->label, "holds") && finding->step && finding->step < d->steps;
    return is_dated ? arena_printf(arena, "%s (at step %s)", fact->text, COUNT(finding->step)) : fact->text;
}

bool phrasing_is_made_elsewhere(const struct finding *finding)
{
    const struct location *made = &finding->allocated_at, *kept = &finding->kept_at;
    return made->file && !(kept->file && made->line == kept->line && str_is(made->file, kept->file));
}

bool phrasing_peak_leads(const struct diagnosis *d)
{
    /* A kill may have had another reason, and then a few kilobytes of tensors explain nothing. */
    bool matters = d->ended == ENDED_OUT_OF_MEMORY || 10 * d->peak.moment.bytes > d->growth.resident;
    return diagnosis_died(d) && d->peak.is_known && matters;
}

bool phrasing_has_unexplained(const struct diagnosis *d)
{
    return d->growth.unexplained_per_step > 0.05 * d->growth.bytes_per_step && d->growth.unexplained_per_step >= 100;
}
