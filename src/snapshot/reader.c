#include "snapshot/reader.h"

#include "base/err.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "snapshot/steps.h"

/* The two bound a trace's size, however many steps and lines the file has. */
enum { MAX_SAMPLES = 128, MAX_LINES = 2000 };

/* One device's trace while it is made. */
struct builder {
    struct trace trace;
    struct snapshot *snapshot;
    const struct stack *stacks;
    life_list lives;
    struct steps steps;
    struct map line_of_site; /* 1 + an index into the snapshot's lines */
};

/* The snapshot is often taken after the stack has unwound, so the state at the failure comes from the history. */
static void find_failure(struct builder *b)
{
    struct failed_request *failure = &b->snapshot->failure;
    const struct allocator_event *event = vec_last(&b->snapshot->events);
    for (; event->action != ACTION_OOM; event--) failure->is_survived |= event->action == ACTION_ALLOC;
    failure->event = *event;
    failure->position = (uint64_t)(event - b->snapshot->events.at);
    failure->cached = event->reserved;
    vec_each (life, &b->lives)
        if (life_covers(life, failure->position)) failure->cached = excess(failure->cached, life->rounded);
    if (!failure->is_survived) vec_add(&b->trace.ends, (struct rec_end){.how = ENDED_OUT_OF_MEMORY});
}

static uint64_t peak_moment(const struct snapshot *snapshot)
{
    return snapshot->peak_bytes > snapshot->start_bytes ? snapshot->peak_event + 1 : 0;
}

static struct snapshot_line *line_of(struct builder *b, const struct life *life)
{
    uint32_t site = b->stacks[life->stack].site;
    uint64_t *line = map_ensure(&b->line_of_site, site);
    if (!*line && vec_add(&b->snapshot->lines, (struct snapshot_line){site})) *line = b->snapshot->lines.count;
    return &b->snapshot->lines.at[*line - 1];
}

static int largest_first(const void *left, const void *right)
{
    const struct snapshot_line *a = left, *b = right;
    if (a->at_peak != b->at_peak) return ORDER(b->at_peak, a->at_peak);
    if (a->held != b->held) return ORDER(b->held, a->held);
    return a->total != b->total ? ORDER(b->total, a->total) : ORDER(a->site, b->site);
}

static void add_up_lines(struct builder *b)
{
    struct snapshot *snapshot = b->snapshot;
    vec_each (life, &b->lives) {
        struct snapshot_line *line = line_of(b, life);
        if (life->born && life->born != NEVER) line->total += life->bytes;
        if (life_covers(life, peak_moment(snapshot))) line->at_peak += life->bytes;
        if (life_covers(life, snapshot->failure.position)) line->at_failure += life->bytes;
        if (life->is_held) line->held += life->bytes;
    }
    vec_sort(&snapshot->lines, largest_first);
    for (size_t i = 0; i < snapshot->lines.count; i++) {
        struct snapshot_line line = snapshot->lines.at[i], *rest = &snapshot->lines.at[min_u64(i, MAX_LINES - 1)];
        map_put(&b->line_of_site, line.site, min_u64(i + 1, MAX_LINES));
        if (i >= MAX_LINES)
            *rest = (struct snapshot_line){0, rest->total + line.total, rest->at_peak + line.at_peak,
                                           rest->at_failure + line.at_failure, rest->held + line.held};
    }
    snapshot->lines.count = min_u64(snapshot->lines.count, MAX_LINES);
}

/* A line that has most of the memory is often a helper, and its callers say more. */
static void find_callers(struct builder *b)
{
    struct snapshot *snapshot = b->snapshot;
    struct vote stack = {STACK_NONE};
    vec_each (life, &b->lives)
        if (life_covers(life, peak_moment(snapshot)) && 2 * line_of(b, life)->at_peak > snapshot->peak_bytes)
            vote_cast(&stack, life->stack, life->bytes);
    memcpy(snapshot->callers, b->stacks[stack.value].callers, sizeof snapshot->callers);
}

static void add_anatomy(struct builder *b, const struct allocator_event *failure, uint64_t moment)
{
    const struct snapshot *snapshot = b->snapshot;
    struct rec_anatomy anatomy = {.kind = failure ? ANATOMY_OUT_OF_MEMORY : ANATOMY_MIDWAY,
                                  .parts = snapshot->lines.count,
                                  .clock = CLOCK_FIRST_LOOP,
                                  .device = snapshot->device,
                                  .site = moment ? snapshot->events.at[moment - 1].site : 0,
                                  .phase = PHASE_COUNT,
                                  .requested = failure ? failure->bytes : 0};
    vec_each (start, &b->steps.starts) anatomy.step += *start < moment;
    vec_add(&b->trace.first_parts, b->trace.parts.count);
    vec_each (line, &snapshot->lines) {
        uint64_t bytes = failure ? line->at_failure : line->at_peak;
        anatomy.bytes += bytes;
        vec_add(&b->trace.parts, (struct rec_part){line->site, PHASE_COUNT, .category = CATEGORY_COUNT,
                                                   .at_peak = bytes, .held = line->held, .allocated = line->total});
    }
    vec_add(&b->trace.anatomies, anatomy);
}

/* A step ends where the next one starts, and the last with the history. */
static void add_samples(struct builder *b)
{
    const struct snapshot *snapshot = b->snapshot;
    bool has_steps = snapshot->steps >= SNAPSHOT_LEAST_STEPS;
    uint64_t steps = has_steps ? snapshot->steps : snapshot->events.count, count = min_u64(steps, MAX_SAMPLES);
    uint64_t moment = has_steps ? b->steps.starts.at[0] : 0, highest = snapshot->start_bytes;
    for (uint64_t i = 0; i < count; i++) {
        /* Evenly from the first to the last but one, and then the last. */
        uint64_t step = i + 1 == count ? steps : 1 + i * (steps - 2) / max_u64(count - 2, 1);
        uint64_t end = !has_steps ? step : step < steps ? b->steps.starts.at[step] : snapshot->events.count;
        struct rec_sample sample = {CLOCK_FIRST_LOOP + !has_steps, step, end, end, .tensor_low = UINT64_MAX};
        for (; moment < end; moment++) {
            sample.tensor_low = min_u64(sample.tensor_low, snapshot->events.at[moment].in_use);
            sample.tensor_peak = max_u64(sample.tensor_peak, snapshot->events.at[moment].in_use);
        }
        vec_add(&b->trace.samples, sample);
        const struct allocator_event *last = &snapshot->events.at[end - 1];
        highest = max_u64(highest, sample.tensor_peak);
        vec_add(&b->trace.devices,
                (struct rec_device){snapshot->device, end, end, last->in_use, last->reserved, highest});
    }
}

static size_t first_sample_from(const struct trace *trace, uint32_t moment)
{
    size_t low = 0;
    for (size_t high = trace->samples.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (trace->samples.at[middle].tick < moment)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Each has a row for every line, in their order. */
static void add_censuses(struct builder *b)
{
    static const struct rec_group no_groups;
    static const struct rec_link no_links;
    struct trace *trace = &b->trace;
    size_t lines = b->snapshot->lines.count;
    struct rec_row *rows = arena_alloc(&trace->arena, (trace->samples.count + 1) * lines, sizeof *rows);
    vec_each (life, &b->lives) {
        struct rec_row *column = rows + (line_of(b, life) - b->snapshot->lines.at);
        struct rec_row *born = &column[first_sample_from(trace, life->born) * lines],
                       *died = &column[first_sample_from(trace, life->died) * lines];
        born->bytes += life->bytes, born->blocks++;
        died->bytes -= life->bytes, died->blocks--;
    }
    vec_each (sample, &trace->samples) {
        struct rec_census head = {CENSUS_STEP,  0, sample->clock, sample->step, sample->tick, sample->time_us,
                                  .rows = lines};
        for (size_t i = 0; i < lines; i++) {
            rows[i].site = b->snapshot->lines.at[i].site;
            rows[lines + i].bytes += rows[i].bytes;
            rows[lines + i].blocks += rows[i].blocks;
            head.tensor_bytes += rows[i].bytes;
        }
        vec_add(&trace->censuses, (struct census){head, trace->censuses.count + 1, &no_groups, &no_links, rows});
        rows += lines;
    }
}

static void visit_device(struct layout *layout, struct device_history *device, trace_visitor *visitor, void *context)
{
    struct snapshot *snapshot = &device->snapshot;
    struct builder b = {.snapshot = snapshot, .stacks = layout->stacks.at, .lives = lives_find(device)};
    b.steps = steps_find(snapshot, &b.lives, b.stacks);
    snapshot->steps = b.steps.starts.count;
    snapshot->is_one_pass = b.steps.is_one_pass;
    snapshot->has_stacks = layout->stacks.count > STACK_FIRST_REAL;
    if (snapshot->actions[ACTION_OOM]) find_failure(&b);
    add_up_lines(&b);
    find_callers(&b);
    if (snapshot_has_history(snapshot)) {
        add_samples(&b);
        add_censuses(&b);
        add_anatomy(&b, NULL, peak_moment(snapshot));
    }
    if (snapshot->actions[ACTION_OOM]) add_anatomy(&b, &snapshot->failure.event, snapshot->failure.position + 1);

    struct trace whole = b.trace;
    whole.sites = layout->sites.sites;
    whole.strings = layout->sites.strings;
    whole.snapshot = snapshot;
    visitor(context, &whole, NULL);
    trace_free(&b.trace);
    vec_free(&b.lives);
    vec_free(&b.steps.starts);
    map_free(&b.line_of_site);
}

static int read_layout(struct layout *layout, const char *path, struct err *err)
{
    struct text file = {0};
    struct pickle *pickle = NULL;
    struct err cause;
    int result = file_read(path, PICKLE_MAX_BYTES, &file, err);
    if (result) goto out;
    result = pickle_parse(&pickle, file.at, file.count, &cause);
    if (!result) result = layout_read(layout, pickle, &cause);
    if (result) err_set(err, result, "%s: %s", path, cause.message);
out:
    pickle_free(pickle);
    text_free(&file);
    return result;
}

int snapshot_read(const char *path, trace_visitor *visitor, void *context, struct err *err)
{
    struct layout *layout = mem_grow(NULL, 0, sizeof *layout);
    int result = read_layout(layout, path, err);
    bool is_empty = true;
    for (size_t i = 0; i < SNAPSHOT_MAX_DEVICES && !result; i++) {
        struct snapshot *snapshot = &layout->devices[i].snapshot;
        if (!snapshot->reserve.segments && !snapshot->events.count) continue;
        if (is_empty) snapshot->pinned_bytes = layout->pinned_bytes;
        snapshot->device = SNAPSHOT_FIRST_DEVICE + i;
        visit_device(layout, &layout->devices[i], visitor, context);
        is_empty = false;
    }
    if (is_empty) layout->devices->snapshot.pinned_bytes = layout->pinned_bytes;
    if (!result && is_empty) visit_device(layout, layout->devices, visitor, context);
    layout_free(layout);
    mem_release(layout, sizeof *layout);
    return result;
}

bool snapshot_is_pickle(const void *start, size_t size)
{
    const unsigned char *bytes = start;
    return size >= 2 && bytes[0] == 0x80 && bytes[1] >= 2 && bytes[1] <= 5;
}
