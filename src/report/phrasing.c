#include "report/phrasing.h"

#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "base/util.h"
#include "diagnose/moment.h"
#include "report/figures.h"
#include "report/report_simulation.h"

enum { MAX_SHOWN_DEVICES = 8 };

static const char *describe_ending(struct arena *arena, const struct diagnosis *d)
{
    switch (d->ended) {
    case ENDED_RUNNING:
        return d->snapshot ? "" : " so far";
    case ENDED_EXCEPTION:
        return arena_printf(arena, ", ended by %s", d->exception ? d->exception : "an exception");
    case ENDED_STOPPED:
        return ", then stopped as asked";
    case ENDED_DETACHED:
        return " while attached";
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
    if (!d->steps && (d->ended == ENDED_EXIT || d->snapshot)) return "";
    double requests = d->growth.requests_per_step;
    if (requests == 1)
        return arena_printf(arena, "%s request%s%s", COUNT(d->steps), plural(d->steps), describe_ending(arena, d));
    if (requests > 0)
        return arena_printf(
            arena, "%s step%s for about %s requests%s%s", COUNT(d->steps), plural(d->steps),
            COUNT(to_u64(requests * (double)d->steps)),
            figures_rate(d) > 0 ? arena_printf(arena, ", so %s a request", BYTES(figures_rate(d) / requests)) : "",
            describe_ending(arena, d));
    const char *counted = !d->steps || d->clock == CLOCK_OPTIMIZER ? ""
                          : d->clock == CLOCK_MARKED               ? ", counted by caulk.step()"
                          : clock_is_loop(d->clock)                ? ", counted as turns of the loop"
                                                                   : ", counted as backward passes";
    return arena_printf(arena, "%s step%s%s%s", COUNT(d->steps), plural(d->steps), counted, describe_ending(arena, d));
}

const char *phrasing_forecast(struct arena *arena, const struct diagnosis *d)
{
    struct forecast forecast = figures_forecast(d);
    return !forecast.is_known ? NULL
                              : arena_printf(arena, "%s is full near %s %s, in %s", BYTES(d->growth.limit),
                                             figures_step(d), COUNT(forecast.step), units_seconds(forecast.seconds).s);
}

static const char *name_process(struct arena *arena, const struct process *process, const char *preposition)
{
    return str_is(process->role, "main") ? "" : arena_printf(arena, " %s %s", preposition, process->name);
}

/* A leak of handles that will end the run before memory is full, or NULL. */
static const struct finding *find_pressing_handles(const struct diagnosis *d)
{
    struct forecast memory = figures_forecast(d);
    vec_each (finding, &d->findings) {
        if (finding->severity != SEVERITY_LEAK || !finding->handles.risen) continue;
        bool is_the_cause = finding == d->findings.at && finding->cause == CAUSE_HANDLES_KEPT;
        double last_step = (double)d->steps + handles_steps_left(&finding->handles);
        if (is_the_cause || last_step < (memory.is_known ? (double)memory.step : INFINITY)) return finding;
    }
    return NULL;
}

static const char *describe_handles_rate(struct arena *arena, const struct handles *handles)
{
    return handles->per_step >= 0.95
               ? arena_printf(arena, "%s a step", COUNT(to_u64(round(handles->per_step))))
               : arena_printf(arena, "one in %.*f steps", handles->per_step > 0.2, 1 / handles->per_step);
}

static struct headline describe_handles(struct arena *arena, const struct diagnosis *d, const struct finding *leak)
{
    const struct handles *handles = &leak->handles;
    const char *detail = describe_steps(arena, d);
    if (handles->limit)
        detail = arena_printf(arena, "%s; the limit of %s is reached near step %s", detail, COUNT(handles->limit),
                              COUNT(d->steps + to_u64(handles_steps_left(handles))));
    return (struct headline){STYLE_BAD,
                             arena_printf(arena, "%s are piling up, %s%s", handles_name(handles),
                                          describe_handles_rate(arena, handles),
                                          name_process(arena, &leak->process, "in")),
                             "", detail};
}

static const char *name_memory(struct arena *arena, const struct memory *memory)
{
    return memory->kind == MEMORY_DEVICE ? arena_printf(arena, "memory on %s", memory->name)
                                         : arena_printf(arena, "%s memory", memory->name);
}

static const char *name_what_grows(struct arena *arena, const struct diagnosis *d)
{
    const struct memory *lead = figures_lead(d);
    if (figures_are_of_resident_size(d)) return "resident memory";
    return lead && lead->verdict == VERDICT_GROWING ? name_memory(arena, lead) : "memory";
}

/* The request that failed, which would have done so without any leak. */
static bool dwarfs_the_growth(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    return peak->room.limit && peak->moment.requested > peak->room.limit;
}

static struct headline plain_headline(struct arena *arena, const struct diagnosis *d)
{
    const char *steps = describe_steps(arena, d), *forecast = phrasing_forecast(arena, d);
    const struct finding *handles = find_pressing_handles(d);
    if (handles) return describe_handles(arena, d, handles);
    /* A leak on the host is not what fills a device. */
    const struct memory *lead = figures_lead(d);
    bool died_of_size =
        d->ended == ENDED_OUT_OF_MEMORY && lead && (lead->verdict != VERDICT_GROWING || dwarfs_the_growth(d));
    if (d->verdict == VERDICT_GROWING && !died_of_size)
        return (struct headline){STYLE_BAD,
                                 arena_printf(arena, "%s is growing by %s a %s%s", name_what_grows(arena, d),
                                              BYTES(figures_rate(d)), figures_step(d),
                                              name_process(arena, figures_growing_process(d), "in")),
                                 "", forecast ? arena_printf(arena, "%s; %s", steps, forecast) : steps};
    if (d->ended == ENDED_OUT_OF_MEMORY) {
        bool is_dated = d->peak.is_known && d->peak.moment.kind != ANATOMY_STEP;
        const char *when = is_dated ? arena_printf(arena, " %s", moment_when(arena, d)) : "";
        return (struct headline){STYLE_BAD,
                                 arena_printf(arena, "%s%s%s", d->signal ? "killed for memory" : "out of memory", when,
                                              name_process(arena, &d->process, "on")),
                                 phrasing_died_level(d) && d->activity != ACTIVITY_EVALUATION
                                     ? ", though nothing grows from step to step"
                                     : "",
                                 ""};
    }
    if (d->verdict == VERDICT_INCONCLUSIVE && d->simulation && d->simulation->answer == ANSWER_FITS &&
        d->why.kind == REASON_FEW_STEPS)
        return (struct headline){STYLE_WARN, "it fits, with no verdict on growth: ", d->reason, steps};
    if (d->verdict == VERDICT_INCONCLUSIVE) return (struct headline){STYLE_WARN, "no verdict: ", d->reason, steps};
    if (!d->findings.count || d->findings.at->severity != SEVERITY_WASTE)
        return (struct headline){STYLE_GOOD, "memory is steady", "", steps};
    return (struct headline){
        STYLE_WARN, arena_printf(arena, "memory is steady, but %s is held needlessly", BYTES(d->findings.at->bytes)),
        "", steps};
}

struct headline phrasing_headline(struct arena *arena, const struct diagnosis *d)
{
    struct headline headline = plain_headline(arena, d);
    headline.sequel = arena_printf(arena, "%s%s", headline.sequel, report_simulation_place(arena, d));
    return headline;
}

const char *phrasing_levels(struct arena *arena, const struct diagnosis *d, bool with_peak)
{
    const struct growth *growth = &d->growth;
    if (growth->chart_count < 2 || (d->findings.count && d->findings.at->is_beyond_ledger)) return NULL;
    const struct memory *lead = figures_lead(d);
    const char *where = !lead                         ? "in use"
                        : lead->kind == MEMORY_DEVICE ? arena_printf(arena, "in use on %s", lead->name)
                        : lead->kind == MEMORY_HOST   ? "in use on the host"
                                                      : "pinned";
    return arena_printf(
        arena, "%s → %s %s%s%s", BYTES(growth->first_in_use), BYTES(growth->last_in_use), where,
        d->snapshot ? "" : " between steps",
        with_peak ? arena_printf(arena, ", %s at the peak", BYTES(lead ? lead->peak : growth->peak_in_use)) : "");
}

static const char *describe_driver(struct arena *arena, const struct device_memory *device)
{
    if (device->driver_process)
        return arena_printf(arena, ", %s of %s by the driver", BYTES(device->driver_process),
                            BYTES(device->driver_total));
    if (device->driver_used)
        return arena_printf(arena, ", %s of %s by the driver for all processes", BYTES(device->driver_used),
                            BYTES(device->driver_total));
    return device->driver_total ? arena_printf(arena, ", of %s", BYTES(device->driver_total)) : "";
}

static const char *describe_device(struct arena *arena, const struct device_memory *device)
{
    const char *driver = describe_driver(arena, device);
    if (device->is_unreported && !device->is_counted)
        return arena_printf(arena, "%s in the tensors found%s", BYTES(device->allocated), driver);
    return arena_printf(arena, "%s allocated (peak %s), %s reserved%s", BYTES(device->allocated),
                        BYTES(device->peak_allocated), BYTES(device->reserved), driver);
}

struct passage phrasing_totals(struct arena *arena, const struct diagnosis *d)
{
    struct passage totals = {0};
    if (d->snapshot) return totals;
    if (d->live_processes > 1 && d->proportional_bytes)
        passage_add(&totals, "",
                    arena_printf(arena, "%s processes hold %s in all, shared pages counted once",
                                 COUNT(d->live_processes), BYTES(d->proportional_bytes)));
    for (size_t i = 1; i < d->memories.count; i++)
        if (d->memories.at[i].verdict == VERDICT_GROWING)
            passage_add(&totals, "",
                        arena_printf(arena, "%s is growing too, by %s a %s", name_memory(arena, &d->memories.at[i]),
                                     BYTES(d->memories.at[i].bytes_per_step), figures_step(d)));
    bool spans_processes = false;
    vec_each (device, &d->devices) spans_processes |= device->pid != d->devices.at->pid;
    for (size_t i = 0; i < min_u64(d->devices.count, MAX_SHOWN_DEVICES); i++) {
        const struct device_memory *device = &d->devices.at[i];
        const char *process = spans_processes ? arena_printf(arena, " in process %" PRIu64, device->pid) : "";
        passage_add(&totals, "",
                    arena_printf(arena, "%s%s: %s", device->name, process, describe_device(arena, device)));
    }
    if (d->devices.count > MAX_SHOWN_DEVICES)
        passage_add(&totals, "",
                    arena_printf(arena, "and %zu more; --json has them all", d->devices.count - MAX_SHOWN_DEVICES));
    return totals;
}

static const char *describe_rate(struct arena *arena, const struct diagnosis *d, const struct finding *leak)
{
    if (leak->handles.risen && leak->bytes_per_step < 1) return describe_handles_rate(arena, &leak->handles);
    double total = d->growth.bytes_per_step, share = total > 0 ? 100 * leak->bytes_per_step / total : 0;
    bool is_part = leak->process.pid == d->process.pid && leak->cause != CAUSE_HEAP_FRAGMENTED && share >= 1;
    const char *part = is_part ? arena_printf(arena, ", %.0f%% of the growth", fmin(share, 100)) : "";
    if (leak->more_holders)
        part = arena_printf(arena, "%s; this line fills %zu holders, with %s in all", part, leak->more_holders + 1,
                            BYTES(leak->bytes));
    return arena_printf(arena, "%s a %s%s", BYTES(leak->bytes_per_step), figures_step(d), part);
}

struct passage phrasing_details(struct arena *arena, const struct diagnosis *d, const struct finding *finding)
{
    struct passage details = {0};
    passage_add(&details, "accept", finding->acceptance);
    passage_add(&details, "in", finding->processes);
    if (!str_is(finding->device, "cpu")) passage_add(&details, "on", finding->device);
    if (finding->severity == SEVERITY_LEAK) passage_add(&details, "grows", describe_rate(arena, d, finding));
    for (const struct fact *fact = finding->facts; fact < finding->facts + finding->fact_count; fact++) {
        bool is_dated = str_is(fact->label, "holds") && finding->step && finding->step < d->steps;
        passage_add(&details, fact->label,
                    is_dated ? arena_printf(arena, "%s (at step %s)", fact->text, COUNT(finding->step)) : fact->text);
    }
    return details;
}

const char *phrasing_library(struct arena *arena, const struct finding *finding)
{
    const struct library_line *in = &finding->kept_in;
    if (!in->at.file) return NULL;
    return arena_printf(arena, "%s (%s%s%s)", line_name(arena, in->name, in->at.line), in->package,
                        in->version[0] ? " " : "", in->version);
}

enum style phrasing_style(const struct finding *finding)
{
    if (finding->severity == SEVERITY_LEAK || finding->ended_the_run) return STYLE_BAD;
    return finding->severity == SEVERITY_WASTE ? STYLE_WARN : STYLE_FRAME;
}

bool phrasing_is_made_elsewhere(const struct finding *finding)
{
    const struct location *made = &finding->allocated_at, *kept = &finding->kept_at;
    return made->file && !(kept->file && made->line == kept->line && str_is(made->file, kept->file));
}

bool phrasing_died_level(const struct diagnosis *d)
{
    return d->reason && str_is(d->reason, catalogue_row(REASON_DIED)->text);
}

bool phrasing_peak_leads(const struct diagnosis *d)
{
    /* A kill may have had another reason, and then a few kilobytes of tensors explain nothing. */
    bool matters = d->ended == ENDED_OUT_OF_MEMORY || 10 * d->peak.moment.bytes > d->growth.resident;
    /* The kernel kills for the host's memory, of which a device's peak says nothing. */
    if (d->signal && d->peak.moment.device) return false;
    return (diagnosis_died(d) && d->peak.is_known && matters) || (d->ends_in_failure && d->peak.is_known);
}

bool phrasing_has_unexplained(const struct diagnosis *d)
{
    return !d->snapshot && d->growth.unexplained_per_step > 0.05 * d->growth.bytes_per_step &&
           d->growth.unexplained_per_step >= 100;
}
