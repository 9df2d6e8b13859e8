#include "diagnose/memories.h"

#include "diagnose/finding.h"
#include "diagnose/moment.h"
#include "diagnose/usage.h"
#include "diagnose/verdict.h"

struct course {
    struct memory memory;
    struct series series;
    double slope;    /* of the series */
    double findings; /* the rate of the leaks that lie in it */
    bool has_leak;
};

static struct course host_course(const struct evidence *e)
{
    const struct growth *growth = &e->out->growth;
    struct course host = {{MEMORY_HOST, "host", .peak = growth->peak_in_use, .filled = growth->resident,
                           .limit = e->trace->process.memory_limit, .pool = e->trace->process.limit_owner},
                          e->totals[TOTAL_IN_USE]};
    if (!e->trace->devices.count) return host;
    struct series tensors = totals_of_device(e->arena, e->trace, e->clock, 0);
    host.series = series_make(e->arena, e->totals[TOTAL_HEAPS].count);
    vec_each (point, &e->totals[TOTAL_HEAPS])
        series_add(&host.series, point->step,
                   point->value + (tensors.count < 2 ? 0 : fmax(0, series_at(tensors, point->step))));
    uint64_t beside = e->trace->ends.count ? vec_last(&e->trace->ends)->beside_tensors : 0, most = 0;
    vec_each (sample, &e->trace->samples) beside = max_u64(beside, rec_sample_beside_tensors(sample));
    vec_each (level, &e->trace->levels)
        if (!level->device) most = max_u64(most, level->peak);
    host.memory.peak = beside + most;
    return host;
}

static struct course pinned_course(const struct evidence *e, const struct memory *host)
{
    struct course pinned = {{MEMORY_PINNED, "pinned", .filled = host->filled, .limit = host->limit, .pool = host->pool},
                            e->totals[TOTAL_PINNED]};
    vec_each (point, &pinned.series) pinned.memory.peak = max_u64(pinned.memory.peak, to_u64(point->value));
    vec_each (device, &e->out->devices) pinned.memory.peak = max_u64(pinned.memory.peak, device->pinned_host);
    return pinned;
}

/* A device is full when a step's peak no longer fits. */
static struct course device_course(const struct evidence *e, const struct device_memory *device)
{
    uint64_t peak = device->peak_allocated, latest = 0;
    vec_each (level, &e->trace->levels) {
        if (level->device != device->number) continue;
        peak = max_u64(peak, level->peak);
        if (level->step && level->clock == e->clock) latest = level->peak;
    }
    /* An attempt that failed says nothing of the steps to come. */
    uint64_t filled = device->failures && latest ? latest : peak;
    return (struct course){
        {MEMORY_DEVICE, device->name, .peak = peak, .filled = filled, .limit = device->room, .pool = device->card},
        totals_of_device(e->arena, e->trace, e->clock, device->number)};
}

/* A census does not tell pinned tensors from the host's others. The totals do. */
static bool lies_in(const struct finding *finding, const struct course *course, const struct course *host)
{
    if (course->memory.kind != MEMORY_PINNED) return str_is(finding->device, course->memory.name);
    if (finding->what.kind == FINDING_PINNED) return true;
    return str_is(finding->device, "cpu") && finding->bytes_per_step > 2 * host->slope &&
           2 * course->slope > finding->bytes_per_step;
}

static struct course *course_of(const struct finding *finding, struct course *courses, size_t count)
{
    for (struct course *course = courses + 1; course < courses + count; course++)
        if (lies_in(finding, course, courses)) return course;
    return courses;
}

static void judge(const struct evidence *e, struct course *course, const struct rec_anatomy *peak)
{
    struct diagnosis *out = e->out;
    struct memory *memory = &course->memory;
    struct trend rise = trend_of_total(e->arena, series_from(course->series, WARM_UP_STEPS));
    bool rises = trend_grows(rise) && rise.rate >= LEAST_LEAK_RATE && rise.risen >= LARGE_BYTES;
    bool has_any_leak = diagnosis_first(out, SEVERITY_LEAK);
    /* What moves from the host to a device leaves their sum level. */
    if (rises && !has_any_leak && memory->kind == MEMORY_DEVICE && !trend_goes_on(evidence_trend(e, TOTAL_TENSORS, 0)))
        verdict_doubt_rise(out, e->steps, MESSAGE(ROSE_ON_DEVICE, .device = memory->name, .size = to_u64(rise.risen)),
                           rise.onset, (double)e->steps);
    if (course->has_leak || (has_any_leak && rises)) {
        memory->verdict = VERDICT_GROWING;
        memory->bytes_per_step = rises && 2 * rise.rate > course->findings ? rise.rate : course->findings;
    }
    bool failed_on_device = !out->signal && peak && peak->device;
    memory->ran_out =
        (out->ended == ENDED_OUT_OF_MEMORY || out->ends_in_failure) &&
        (failed_on_device ? str_is(memory->name, evidence_device(e, peak->device)) : memory->kind == MEMORY_HOST);
    memory->in_use = to_u64(series_last(course->series).value);
}

static double steps_left(const struct memory *memory)
{
    return memory->limit ? (double)excess(memory->limit, memory->filled) / fmax(1, memory->bytes_per_step) : INFINITY;
}

static double fullness(const struct memory *memory)
{
    return memory->limit && memory->kind != MEMORY_PINNED ? (double)memory->filled / (double)memory->limit : 0;
}

static int by_urgency(const void *first, const void *second)
{
    const struct memory *a = &((const struct course *)first)->memory, *b = &((const struct course *)second)->memory;
    bool a_grows = a->verdict == VERDICT_GROWING, b_grows = b->verdict == VERDICT_GROWING;
    if (a->ran_out != b->ran_out) return ORDER(b->ran_out, a->ran_out);
    if (a_grows != b_grows) return ORDER(b_grows, a_grows);
    if (a_grows)
        return steps_left(a) != steps_left(b) ? ORDER(steps_left(a), steps_left(b))
                                              : ORDER(b->bytes_per_step, a->bytes_per_step);
    return fullness(a) != fullness(b) ? ORDER(fullness(b), fullness(a)) : strcmp(a->name, b->name);
}

static void give_the_headline(const struct evidence *e, const struct course *lead, size_t count)
{
    struct growth *growth = &e->out->growth;
    growth->limit = lead->memory.limit;
    growth->filled = lead->memory.filled;
    if (count == 1) return;
    usage_chart(e, lead->series);
    /* What grows lies beside the series, in a mapping or outside PyTorch. */
    if (lead->memory.bytes_per_step > 2 * lead->slope && lead->has_leak && e->steps >= STEPS_FOR_A_VERDICT &&
        series_largest_rise(series_from(lead->series, WARM_UP_STEPS)) < lead->memory.bytes_per_step)
        growth->chart_count = 0;
}

void memories_judge(const struct evidence *e)
{
    struct diagnosis *out = e->out;
    struct course *courses = arena_alloc(e->arena, 2 + out->devices.count, sizeof *courses);
    courses[0] = host_course(e);
    courses[1] = pinned_course(e, &courses->memory);
    size_t count = courses[1].memory.peak >= NOTABLE_BYTES ? 2 : 1;
    vec_each (device, &out->devices) courses[count++] = device_course(e, device);
    struct course *end = courses + count;
    for (struct course *course = courses; course < end; course++)
        course->slope = fmax(0, series_floor_slope(e->arena, series_from(course->series, WARM_UP_STEPS)));
    vec_each (finding, &out->findings) {
        if (finding->severity != SEVERITY_LEAK) continue;
        struct course *course = course_of(finding, courses, count);
        course->has_leak = true;
        course->findings += finding->bytes_per_step;
        finding->memory = course->memory.name;
        if (course->memory.kind == MEMORY_PINNED && finding->what.kind != FINDING_PINNED)
            finding_detail(e, finding, MESSAGE(DETAIL_PINNED));
    }
    for (struct course *course = courses; course < end; course++) judge(e, course, anatomy_of_peak(e));
    if (count == 1) courses->memory.bytes_per_step = out->growth.bytes_per_step;
    sort_in_place(courses, count, sizeof *courses, by_urgency);
    give_the_headline(e, courses, count);

    out->memories = (struct memories){arena_alloc(&out->arena, count, sizeof *out->memories.at), count};
    for (size_t i = 0; i < count; i++) {
        struct memory *memory = &out->memories.at[i];
        *memory = courses[i].memory;
        if (memory->verdict != VERDICT_GROWING && (out->why.kind || memory->ran_out))
            memory->verdict = VERDICT_INCONCLUSIVE;
    }
    vec_each (finding, &out->findings) finding->is_pressing = finding->memory == courses->memory.name;
}

static uint64_t share_of_the_host(const struct growth *growth)
{
    return growth->proportional_bytes ? growth->proportional_bytes : growth->resident;
}

void memories_share(struct diagnosis *run)
{
    struct growth *growth = &run->growth;
    const struct memory *lead = run->memories.at;
    if (!run->memories.count || !lead->pool) return;
    uint64_t others = 0;
    vec_each (member, &run->members) {
        bool is_beside = member->process.pid != run->process.pid && !member->is_replaced && member->is_alive_late &&
                         member->memories.count && str_is(member->process.host, run->process.host);
        for (size_t i = 0; is_beside && i < member->memories.count; i++) {
            const struct memory *memory = &member->memories.at[i];
            if (memory->pool != lead->pool) continue;
            /* A device's limit is already without what the others hold. */
            if (memory->kind == MEMORY_HOST) others += share_of_the_host(&member->growth);
            double pace = member->growth.seconds_per_step;
            if (pace > 0) growth->others_per_step += memory->bytes_per_step * growth->seconds_per_step / pace;
        }
    }
    if (others) growth->filled = share_of_the_host(growth) + others;
}
