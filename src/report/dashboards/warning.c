#include "report/dashboards/warning.h"

#include "base/units.h"
#include "base/util.h"
#include "report/figures.h"
#include "report/phrasing.h"

enum {
    HORIZON_SECONDS = 24 * 3600,
    /* How many times its age a job is taken to go on: caulk cannot know when it is to end. */
    REACH = 10,
    WORKER_REACH = 1, /* it may be replaced when the epoch ends */
    LONGEST_CHECK_SECONDS = 1800,
    INDENT = 7,
};

/* The worst leak that is not accepted, if such leaks alone fill memory before long. */
static const struct finding *find_threat(const struct diagnosis *run, uint64_t last_step)
{
    struct forecast forecast = figures_forecast(run);
    double age = (double)run->steps * run->growth.seconds_per_step, rate = figures_rate(run), accepted = 0;
    /* A loop without a model is loading data, and ends with it. */
    bool is_setting_up = clock_is_loop(run->clock) && !run->peak.parts[CATEGORY_PARAMETERS] &&
                         run->process.worker < 0 && run->growth.requests_per_step <= 0;
    if (!forecast.is_known || age < WARNING_LEAST_SECONDS || run->steps < STEPS_ADVISED || is_setting_up ||
        (last_step && forecast.step > last_step))
        return NULL;
    const struct finding *worst = NULL;
    vec_each (finding, &run->findings) {
        if (finding->severity != SEVERITY_LEAK) continue;
        if (finding->is_accepted)
            accepted += finding->bytes_per_step;
        else if (!worst)
            worst = finding;
    }
    double horizon = fmin(HORIZON_SECONDS, age * (run->process.worker < 0 ? REACH : WORKER_REACH));
    return forecast.seconds * rate <= horizon * (rate - accepted) ? worst : NULL;
}

static void put_warning(const struct diagnosis *run, const struct finding *leak, struct terminal *t)
{
    struct arena arena = {0};
    const struct location *at = finding_place(leak);
    terminal_end_line(t); /* a progress bar may have left its line open */
    terminal_put(t, STYLE_BOLD, "caulk: ");
    terminal_put(t, STYLE_BAD, "warning: ");
    terminal_printf(t, STYLE_PLAIN, "memory is growing by %s a %s; if that goes on, %s", BYTES(figures_rate(run)),
                    figures_step(run), phrasing_forecast(&arena, run));
    terminal_end_line(t);
    terminal_printf(t, STYLE_PLAIN, "%*sleak[%s]: %s", INDENT, "", cause_name(leak->cause), leak->title);
    if (leak->processes) terminal_printf(t, STYLE_PLAIN, ", in %s", leak->processes);
    terminal_end_line(t);
    if (at->file) {
        terminal_printf(t, STYLE_PLAIN, "%*s%s  %s", INDENT, "", location_name(&arena, at), at->code);
        terminal_end_line(t);
    }
    if (leak->kept_in.at.file) {
        terminal_printf(t, STYLE_PLAIN, "%*s%s  %s", INDENT, "", phrasing_library(&arena, leak), leak->kept_in.at.code);
        terminal_end_line(t);
    }
    terminal_printf(t, STYLE_PLAIN, "%*sThe program goes on, and `caulk report` says more.", INDENT, "");
    terminal_end_line(t);
    arena_free(&arena);
}

bool warning_consider(struct warning *warning, const struct diagnosis *run, uint64_t last_step, struct terminal *t)
{
    const struct finding *leak = find_threat(run, last_step);
    struct warning first = *warning, now = {run->steps, run->growth.filled};
    if (!leak) {
        *warning = (struct warning){0};
        return false;
    }
    uint64_t steps = excess(now.steps, first.steps);
    /* Ranks that grow alike take turns at leading the report, a step or two apart. */
    bool is_comparable = first.steps && REACHES(now.steps, NEARLY_ALL, first.steps);
    bool has_waited = REACHES(steps, FAIR_SHARE, first.steps) ||
                      (double)steps * run->growth.seconds_per_step >= LONGEST_CHECK_SECONDS;
    if (is_comparable && !has_waited) return false;
    *warning = now;
    /* What grows may be filling room that the process already had. */
    if (!is_comparable || 2 * (double)excess(now.used, first.used) < figures_rate(run) * (double)steps) return false;
    put_warning(run, leak, t);
    return true;
}
