#include "report/dashboards/gauges.h"

#include "base/util.h"
#include "report/figures.h"
#include "report/shareable.h"

/* Each is a series of its own, for ever, in a database that others share. */
enum { MAX_FINDINGS = 10 };

/* Of two with the same name and part, the higher stays. */
static void add(struct gauges *gauges, struct gauge gauge)
{
    vec_each (other, &gauges->list) {
        if (!str_is(other->name, gauge.name) || !gauge.part || !str_is(other->part, gauge.part)) continue;
        if (gauge.value > other->value) *other = gauge;
        return;
    }
    (void)vec_add(&gauges->list, gauge);
}

static bool is_larger(const struct diagnosis *a, const struct diagnosis *b)
{
    if ((a->process.worker < 0) != (b->process.worker < 0)) return a->process.worker < 0;
    if ((a->ended == ENDED_RUNNING) != (b->ended == ENDED_RUNNING)) return a->ended == ENDED_RUNNING;
    return a->peak.moment.bytes != b->peak.moment.bytes ? a->peak.moment.bytes > b->peak.moment.bytes
                                                        : a->steps > b->steps;
}

/* A loader's worker may lead the report, but its steps and its peak are not the job's. */
static const struct diagnosis *find_trainer(const struct diagnosis *run)
{
    const struct diagnosis *trainer = NULL;
    vec_each (member, &run->members)
        if (member->steps && !member->surveyor && (!trainer || is_larger(member, trainer))) trainer = member;
    return trainer ? trainer : run;
}

static void add_state(struct gauges *gauges, const struct diagnosis *run)
{
    bool is_running = false, leader_runs = false;
    vec_each (member, &run->members) {
        if (member->ended != ENDED_RUNNING || member->snapshot) continue;
        is_running = true;
        leader_runs |= member->process.pid == run->process.pid;
    }
    add(gauges, (struct gauge){"running", "1 while the job runs.", is_running});
    add(gauges, (struct gauge){"steps", "The steps so far.", (double)gauges->steps});
    add(gauges, (struct gauge){"growing", "1 if the verdict is that memory grows.", run->verdict == VERDICT_GROWING});
    add(gauges, (struct gauge){"steady", "1 if the verdict is that memory is steady.", run->verdict == VERDICT_STEADY});
    add(gauges, (struct gauge){"growth_bytes_per_step", "How fast memory grows, or 0.",
                               run->verdict == VERDICT_GROWING ? figures_rate(run) : 0});
    struct forecast forecast = figures_forecast(run);
    if (leader_runs && forecast.is_known && run->growth.seconds_per_step > 0)
        add(gauges,
            (struct gauge){"until_full_seconds", "The time until memory is full at this rate; absent unless it grows.",
                           forecast.seconds});
}

static void add_memory(struct gauges *gauges, const struct diagnosis *run, const struct diagnosis *trainer)
{
    if (trainer->growth.last_in_use)
        add(gauges, (struct gauge){"in_use_bytes", "Tensors and heaps between two steps.",
                                   (double)trainer->growth.last_in_use});
    for (enum category c = 0; c < CATEGORY_COUNT && trainer->peak.is_known; c++)
        add(gauges, (struct gauge){"peak_bytes", "Tensors at the highest peak so far, by role.",
                                   (double)trainer->peak.parts[c], "role", peak_category_key(c)});
    vec_each (memory, &run->memories)
        if (memory->limit)
            add(gauges, (struct gauge){"headroom_bytes", "What is left below the limit of one kind of memory.",
                                       (double)excess(memory->limit, memory->filled), "memory", memory->name});
    vec_each (device, &run->devices)
        add(gauges, (struct gauge){"allocated_bytes", "Allocated on the device, by the process that has the most.",
                                   (double)device->allocated, "device", device->name});
    vec_each (device, &run->devices)
        add(gauges, (struct gauge){"reserved_bytes", "Reserved on the device, by the process that has the most.",
                                   (double)device->reserved, "device", device->name});
}

static void add_findings(struct gauges *gauges, const struct diagnosis *run)
{
    size_t count = 0;
    vec_each (finding, &run->findings) {
        if ((finding->severity == SEVERITY_NOTE && !finding->is_suspect) || count++ >= MAX_FINDINGS) continue;
        struct location at = *finding_place(finding);
        at.file = shareable_words(&gauges->arena, at.file);
        const char *name = arena_printf(&gauges->arena, "%s%s%s", cause_name(finding->cause), at.file ? " at " : "",
                                        at.file ? location_name(&gauges->arena, &at) : "");
        add(gauges,
            (struct gauge){"finding_bytes", "What a finding holds.", (double)finding->bytes, "finding", name, finding});
    }
}

struct gauges gauges_read(const struct diagnosis *run)
{
    const struct diagnosis *trainer = find_trainer(run);
    struct gauges gauges = {.steps = trainer->steps};
    add_state(&gauges, run);
    add_memory(&gauges, run, trainer);
    add_findings(&gauges, run);
    return gauges;
}

void gauges_free(struct gauges *gauges)
{
    vec_free(&gauges->list);
    arena_free(&gauges->arena);
}
