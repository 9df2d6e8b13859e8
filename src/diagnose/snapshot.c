#include "diagnose/snapshot.h"

#include "diagnose/finding.h"
#include "diagnose/verdict.h"

#define MIB (UINT64_C(1) << 20)

struct line_rise {
    uint64_t bytes, per_step;
    bool is_late;
};

/* The same number of blocks can grow too, as under torch.cat, but batches of random length also rise by chance. So
 * the rise must then be even and all but unbroken. */
static bool rises_evenly(struct series floor)
{
    const struct point *first = floor.at, *last = &floor.at[floor.count - 1];
    double mean = (last->value - first->value) / (last->step - first->step);
    size_t even = 0;
    for (const struct point *at = first + 1; at <= last; at++) {
        double rate = (at->value - at[-1].value) / (at->step - at[-1].step);
        even += OVERDUE * rate > mean && rate < OVERDUE * mean;
    }
    return REACHES(even, MOST, floor.count - 1);
}

/* Each line is judged alone, so that one's churn cannot hide another's leak, and on the least that it holds from each
 * step on. The last census is left out, because the history may end anywhere in a step. */
static struct line_rise find_rise(const struct evidence *e, size_t line)
{
    const struct census *censuses = e->trace->censuses.at;
    size_t last = e->census_count - 2, from = 0;
    struct series held = series_make(e->arena, last + 1);
    for (size_t i = 0; i <= last; i++)
        series_add(&held, (double)censuses[i].head.step, (double)censuses[i].rows[line].bytes);
    struct series floor = series_kept(e->arena, held);
    struct trend trend = trend_of(e->arena, floor, 0);
    /* A history is short and its figures are exact, so a pause longer than any before is a window that has filled. */
    bool has_filled = trend.last_seen - trend.last_gain > trend.longest_pause + 1;
    if (!trend_goes_on(trend) || has_filled) return (struct line_rise){0};

    while (floor.at[from + 1].value == floor.at->value) from++;
    double risen = floor.at[last].value - floor.at->value;
    bool piles_up = censuses[last].rows[line].blocks >= censuses[from].rows[line].blocks + LEAST_GAINS;
    /* What was once nearly as high and was released, such as an epoch's list, is a cycle of the program. */
    bool is_cycle = series_largest_fall((struct series){held.at, from + 1}) > risen / 2;
    if (is_cycle || !(piles_up || rises_evenly(floor))) return (struct line_rise){0};
    /* A floor that rises once an epoch is level at the start too, and that pause belongs to its rate. */
    double steps = floor.at[last].step - floor.at[EXCEEDS(from, LARGE_SHARE, last) ? from : 0].step;
    return (struct line_rise){to_u64(risen), to_u64(risen / steps), from > last / 2};
}

/* When the history begins late, a full window's new entries have a line while the old ones that they replace have
 * none. The line then rises, and the total does not. */
static bool replaces_older_blocks(const struct evidence *e, const struct snapshot_facts *facts, uint64_t risen)
{
    const struct census *first = e->trace->censuses.at, *last = first + e->census_count - 2;
    uint64_t released = 0;
    for (size_t i = 0; i < facts->is.lines.count; i++)
        if (!facts->lines[i].at.file) released += excess(first->rows[i].bytes, last->rows[i].bytes);
    return released > risen / 2 && excess(last->head.tensor_bytes, first->head.tensor_bytes) < risen / 2;
}

/* Marks the lines whose rise began early, or those whose rise began late, if together they rise enough. */
static bool mark_rises(const struct evidence *e, struct snapshot_facts *facts, const struct line_rise *rises,
                       bool is_late)
{
    uint64_t risen = 0, per_step = 0;
    for (size_t i = 0; i < facts->is.lines.count; i++)
        if (rises[i].is_late == is_late) risen += rises[i].bytes, per_step += rises[i].per_step;
    if (per_step < LEAST_NATIVE_RATE || replaces_older_blocks(e, facts, risen)) return false;
    for (size_t i = 0; i < facts->is.lines.count; i++) {
        if (rises[i].is_late != is_late) continue;
        facts->lines[i].risen = rises[i].bytes;
        facts->lines[i].per_step = rises[i].per_step;
    }
    facts->risen = risen;
    facts->per_step = per_step;
    return true;
}

static void add_leak(const struct evidence *e, const struct allocating_line *line)
{
    struct finding *leak =
        finding_add(e, MESSAGE(FINDING_LINE_GROWS, .device = e->out->process.name, .bytes = line->risen));
    leak->bytes_per_step = (double)line->per_step;
    finding_detail(e, leak, MESSAGE(DETAIL_NO_HOLDER));
    if (line->at.file)
        leak->allocated_at = line->at;
    else
        finding_detail(e, leak, MESSAGE(DETAIL_NO_LINE, .name = line->at.function));
}

static void judge_lines(const struct evidence *e, struct snapshot_facts *facts)
{
    struct diagnosis *out = e->out;
    const struct snapshot *is = &facts->is;
    if (!is->device)
        out->why = MESSAGE(REASON_EMPTY_SNAPSHOT);
    else if (!snapshot_has_history(is))
        out->why = MESSAGE(REASON_NO_HISTORY);
    else if (is->steps < SNAPSHOT_LEAST_STEPS)
        out->why =
            MESSAGE(REASON_SHORT_HISTORY, .count = is->steps, .limit = SNAPSHOT_LEAST_STEPS, .flag = is->steps == 1);
    if (out->why.kind) return;
    struct line_rise *rises = arena_alloc(e->arena, facts->is.lines.count, sizeof *rises);
    for (size_t i = 0; i < facts->is.lines.count; i++) rises[i] = find_rise(e, i);
    bool grows = mark_rises(e, facts, rises, false);
    if (!grows && !mark_rises(e, facts, rises, true)) return;
    if (is->is_one_pass) {
        out->why = MESSAGE(DOUBT_ONE_PASS);
    } else if (!grows) {
        out->why = MESSAGE(DOUBT_LAST_STEPS, .limit = 2 * out->steps);
    } else {
        out->growth.bytes_per_step = out->growth.unexplained_per_step = (double)facts->per_step;
        for (size_t i = 0; i < facts->is.lines.count; i++)
            if (facts->lines[i].risen) add_leak(e, &facts->lines[i]);
    }
}

static enum failure_reason explain_failure(const struct failed_request *failure)
{
    const struct allocator_event *request = &failure->event;
    /* What the allocator asks the driver for when no free block fits. */
    uint64_t segment = request->bytes <= MIB       ? ALLOCATOR_SMALL_UNIT
                       : request->bytes < 10 * MIB ? ALLOCATOR_LARGE_UNIT
                                                   : ((request->bytes - 1) | (ALLOCATOR_SMALL_UNIT - 1)) + 1;
    /* The driver cannot hand out its last few megabytes, so only a clear surplus points to a limit. */
    uint64_t on_device = excess(request->device_free, ALLOCATOR_LARGE_UNIT);
    if (on_device >= segment) return FAILURE_LIMITED;
    /* Some free memory always lies in pieces. Where that is under a twentieth, the device is simply full. */
    bool has_many_pieces = REACHES(failure->cached, SMALL_SHARE, request->reserved);
    return has_many_pieces && failure->cached + on_device >= request->bytes ? FAILURE_FRAGMENTED : FAILURE_FULL;
}

static void judge_reserve(const struct evidence *e, const struct snapshot_facts *facts)
{
    const struct reserve *reserve = &facts->is.reserve;
    uint64_t least = max_u64(SLACK_BYTES, to_u64(LARGE_SHARE * (double)reserve->reserved));
    uint64_t cached = reserve->free_in_whole + reserve->free_in_split;
    /* Holes that the peak fills are not wasted, and neither are pages that can be unmapped and used elsewhere. */
    uint64_t stranded = min_u64(reserve->free_in_split, excess(reserve->reserved, facts->is.peak_bytes));
    if (reserve->is_expandable || stranded < least) stranded = 0;
    if (facts->failure_reason == FAILURE_FRAGMENTED) stranded = facts->is.failure.cached;
    const char *device = e->out->process.name;
    if (stranded) {
        struct message what = {FINDING_STRANDED, .device = device, .bytes = stranded, .flag = reserve->is_expandable};
        finding_detail(e, finding_add(e, what), MESSAGE(DETAIL_ONE_PIECE));
    } else if (cached >= least && !facts->is.actions[ACTION_OOM]) {
        finding_add(e, MESSAGE(FINDING_RESERVE, .device = device, .bytes = cached));
    }
}

static struct location locate(const struct evidence *e, uint64_t site)
{
    struct location at = evidence_location(e, site);
    const char *description = trace_string(e->trace, trace_site(e->trace, site)->function);
    return at.file ? at : (struct location){.function = site ? say(e, "%s", description) : "other lines"};
}

static struct snapshot_facts *read_facts(const struct evidence *e, const struct snapshot *is)
{
    struct snapshot_facts *facts = arena_alloc(&e->out->arena, 1, sizeof *facts);
    *facts = (struct snapshot_facts){*is, arena_alloc(&e->out->arena, is->lines.count, sizeof *facts->lines)};
    facts->is.events.at = NULL;
    facts->is.lines.at = NULL;
    for (size_t i = 0; i < is->lines.count; i++)
        facts->lines[i] = (struct allocating_line){locate(e, is->lines.at[i].site), is->lines.at[i]};
    for (size_t i = 0; i < SNAPSHOT_CALLERS; i++) facts->callers[i] = evidence_location(e, is->callers[i]);
    facts->failed_at = evidence_location(e, is->failure.event.site);
    if (is->actions[ACTION_OOM]) facts->failure_reason = explain_failure(&is->failure);
    return facts;
}

static void summarise_history(const struct evidence *e, const struct snapshot *is)
{
    struct growth *growth = &e->out->growth;
    struct series lows = series_make(e->arena, e->trace->samples.count);
    vec_each (sample, &e->trace->samples) series_add(&lows, (double)sample->step, (double)sample->tensor_low);
    struct series chart = series_floor(e->arena, lows, CHART_WIDTH, 0);
    vec_each (point, &chart) growth->chart[growth->chart_count++] = to_u64(point->value);
    growth->first_in_use = is->start_bytes;
    growth->last_in_use = vec_last(&is->events)->in_use;
    growth->peak_in_use = is->peak_bytes;
    growth->highest = (struct highest){is->peak_bytes, is->peak_bytes, true, .starts_late = is->start_bytes > 0};
    struct device_memory device = {e->out->process.name,
                                   .allocated = growth->last_in_use,
                                   .reserved = is->reserve.reserved,
                                   .peak_allocated = is->peak_bytes,
                                   .peak_reserved = is->start_reserved,
                                   .failures = is->actions[ACTION_OOM]};
    vec_each (event, &is->events) device.peak_reserved = max_u64(device.peak_reserved, event->reserved);
    (void)vec_add(&e->out->devices, device);
}

void snapshot_diagnose(struct diagnosis *out, const struct trace *trace)
{
    const struct snapshot *is = trace->snapshot;
    struct arena work = {0};
    struct evidence e = evidence_open(trace, out, &work);
    struct snapshot_facts *facts = read_facts(&e, is);
    out->snapshot = facts;
    out->process = process_of(&out->arena, &trace->process, "");
    out->process.name = device_name(&out->arena, is->device);
    out->steps = is->steps;
    out->clock = CLOCK_FIRST_LOOP;
    out->step_unit = clock_unit(out->clock);
    if (is->actions[ACTION_OOM] && !is->failure.is_survived) {
        out->ended = ENDED_OUT_OF_MEMORY;
        out->peak.moment = *vec_last(&trace->anatomies);
    }
    if (snapshot_has_history(is)) summarise_history(&e, is);
    judge_lines(&e, facts);
    judge_reserve(&e, facts);
    if (is->pinned_bytes >= NOTABLE_BYTES) finding_add(&e, MESSAGE(FINDING_PINNED_HOST, .bytes = is->pinned_bytes));
    verdict_settle(out);
    evidence_close(&e);
    arena_free(&work);
}

/* A device on which no loop was seen must not cast doubt on the one that does the work. */
static int concern(const struct diagnosis *device)
{
    if (device->verdict == VERDICT_GROWING) return 3;
    if (device->snapshot->risen || device->ended == ENDED_OUT_OF_MEMORY) return 2;
    return device->verdict == VERDICT_STEADY;
}

static bool leads(const struct diagnosis *a, const struct diagnosis *b)
{
    if (concern(a) != concern(b)) return concern(a) > concern(b);
    if (a->snapshot->per_step != b->snapshot->per_step) return a->snapshot->per_step > b->snapshot->per_step;
    return a->snapshot->is.actions[ACTION_ALLOC] > b->snapshot->is.actions[ACTION_ALLOC];
}

/* The devices are one process's, so their growth adds up. */
void snapshot_conclude(struct diagnosis *run)
{
    const struct diagnosis *leader = run->members.at;
    vec_each (device, &run->members)
        if (leads(device, leader)) leader = device;
    *run = (struct diagnosis){.verdict = leader->verdict,
                              .why = leader->why,
                              .reason = leader->reason,
                              .steps = leader->steps,
                              .clock = leader->clock,
                              .step_unit = leader->step_unit,
                              .growth = leader->growth,
                              .process = leader->process,
                              .snapshot = leader->snapshot,
                              .members = run->members,
                              .arena = run->arena};
    vec_each (device, &run->members) {
        vec_each (finding, &device->findings) (void)vec_add(&run->findings, *finding);
        vec_each (memory, &device->devices) (void)vec_add(&run->devices, *memory);
        if (device->ended == ENDED_OUT_OF_MEMORY) run->ended = device->ended;
        if (device != leader) run->growth.bytes_per_step += device->growth.bytes_per_step;
        run->growth.highest.starts_late |= device->growth.highest.starts_late;
    }
    run->growth.unexplained_per_step = run->growth.bytes_per_step;
}
