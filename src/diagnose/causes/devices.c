/* devices.c: where an accelerator's memory is when it is in no tensor: the allocator's cache and its holes, the context
 * and other libraries, and other processes. */
#include "diagnose/causes/rule.h"

enum { MAX_DEVICES = 64 };

struct device {
    const char *name;
    const struct rec_device *last;
    const struct rec_device *asked;  /* the latest with the driver's figures, or else `last` */
    const struct rec_device *failed; /* the first that tells of the last failure, or NULL */
};

static struct device device_of(const struct evidence *e, const struct rec_device *first)
{
    struct device device = {evidence_device(e, first->device), first, trace_driver_reading(e->trace, first->device)};
    vec_each (record, &e->trace->devices) {
        if (record->device != first->device) continue;
        device.last = record;
        if (record->failures > (device.failed ? device.failed->failures : 0)) device.failed = record;
    }
    if (!device.asked->driver_total) device.asked = device.last;
    return device;
}

static uint64_t held_by_pytorch(const struct rec_device *record)
{
    return max_u64(record->reserved, record->allocated);
}

static uint64_t outside_pytorch(const struct rec_device *record)
{
    return excess(record->driver_process, held_by_pytorch(record));
}

/* From after the warm-up, when it starts at 0. Where the driver lists no process, it is that of all of them. */
static struct series outside_by_step(const struct evidence *e, const struct device *device)
{
    struct series series = series_make(e->arena, e->trace->devices.count);
    const struct rec_sample *sample = e->trace->samples.at, *end = sample + e->trace->samples.count;
    double step = 0;
    vec_each (record, &e->trace->devices) {
        uint64_t by_driver = device->asked->driver_process ? record->driver_process : record->driver_used;
        if (record->device != device->last->device || !by_driver) continue;
        for (; sample < end && sample->tick <= record->tick; sample++)
            if (sample->clock == e->clock) step = (double)sample->step;
        if (step >= WARM_UP_STEPS && step > series_last(series).step)
            series_add(&series, step, (double)excess(by_driver, held_by_pytorch(record)));
    }
    for (size_t i = series.count; i-- > 0;) series.at[i].value -= series.at->value;
    return series;
}

static struct finding *add_note(const struct evidence *e, const struct device *device, struct message what)
{
    what.device = device->name;
    return finding_add(e, what);
}

/* A run that ends in any other way just after a failure may have ended because of it. */
static bool outlived(const struct evidence *e, const struct rec_device *failed)
{
    if (e->out->ended == ENDED_OUT_OF_MEMORY || e->out->ends_in_failure) return false;
    return e->out->ended == ENDED_EXIT ||
           (e->trace->samples.count && vec_last(&e->trace->samples)->tick > failed->tick);
}

static uint64_t count_recoveries(const struct evidence *e, const struct device *device)
{
    uint64_t raised = excess(device->last->failures, device->last->hidden_failures);
    return device->failed ? excess(raised, !outlived(e, device->failed)) : 0;
}

static void list(const struct evidence *e, const struct device *device)
{
    const struct rec_device *last = device->last, *asked = device->asked;
    /* By the last record, the error has unwound the stack and freed much. */
    bool died_here = device->failed && e->out->ended == ENDED_OUT_OF_MEMORY && last->source == SOURCE_REPORTS;
    (void)vec_add(&e->out->devices,
                  (struct device_memory){.name = device->name,
                                         .pid = e->out->process.pid,
                                         .allocated = died_here ? last->failed_allocated : last->allocated,
                                         .reserved = last->reserved,
                                         .peak_allocated = last->peak_allocated,
                                         .peak_reserved = last->peak_reserved,
                                         .driver_process = asked->driver_process,
                                         .driver_used = asked->driver_used,
                                         .driver_total = asked->driver_total,
                                         .is_unreported = last->source != SOURCE_REPORTS,
                                         .is_counted = last->source == SOURCE_COUNTERS,
                                         .failures = last->failures,
                                         .pinned_host = last->pinned_host,
                                         .number = last->device,
                                         .card = asked->card,
                                         .room = rec_device_room(asked),
                                         .recoveries = count_recoveries(e, device)});
}

/* At the end of a step the activations have gone back to the cache, so some of it is always there. */
static void note_cache(const struct evidence *e, const struct device *device)
{
    const struct rec_device *last = device->last;
    uint64_t cache = excess(last->reserved, last->allocated);
    uint64_t least = max_u64(DEVICE_CACHE_BYTES, to_u64(LARGE_SHARE * (double)last->reserved));
    uint64_t spare = excess(last->reserved, last->peak_allocated);
    if (!device->failed && cache >= least)
        add_note(e, device, MESSAGE(FINDING_DEVICE_CACHE, .bytes = cache, .size = spare >= least ? spare : 0));
}

static bool leaks_on(const struct evidence *e, const struct device *device)
{
    vec_each (finding, &e->out->findings)
        if (finding->severity == SEVERITY_LEAK && str_is(finding->device, device->name)) return true;
    return false;
}

/* The allocator gives back every wholly free segment before it fails, so what is left free lies between live blocks.
 * Some always does, so a small request can fail on a card that is simply full. And a leak would soon fill the holes. */
static void note_fragmentation(const struct evidence *e, const struct device *device)
{
    const struct rec_device *failed = device->failed;
    uint64_t holes = excess(failed->failed_reserved, failed->failed_allocated);
    if (!peak_is_fragmented(holes, failed->failed_request, failed->failed_allocated) || leaks_on(e, device)) return;
    struct finding *note =
        add_note(e, device, MESSAGE(FINDING_DEVICE_FRAGMENTED, .bytes = holes, .size = failed->failed_request));
    const struct setting *allocator = settings_for(&e->out->settings, KNOB_ALLOCATOR);
    if (allocator && !allocator->advice[0]) finding_advise(e, note, MESSAGE(REMEDY_NO_ALLOCATOR_OPTION));
}

static void note_caught_failures(const struct evidence *e, const struct device *device)
{
    const struct rec_device *failed = device->failed;
    uint64_t caught = count_recoveries(e, device);
    if (caught)
        add_note(e, device,
                 MESSAGE(FINDING_CAUGHT_FAILURES, .bytes = failed->failed_allocated, .size = failed->failed_request,
                         .count = caught > 1 ? caught : 0));
    if (device->last->hidden_failures && outlived(e, failed))
        add_note(e, device, MESSAGE(FINDING_HIDDEN_FAILURES, .count = device->last->hidden_failures));
}

static uint64_t usual_overhead(const struct rec_device *record, uint64_t contexts)
{
    return min_u64(contexts * CONTEXT_BYTES, to_u64(CLEAR_SHARE * (double)record->driver_total));
}

static void note_other_processes(const struct evidence *e, const struct device *device)
{
    const struct rec_device *record = device->failed && device->failed->driver_used ? device->failed : device->asked;
    uint64_t others = excess(record->driver_used, max_u64(record->driver_process, held_by_pytorch(record)));
    uint64_t least = usual_overhead(record, record->driver_process ? 1 : 2);
    enum message_kind kind = record->driver_process ? FINDING_OTHER_PROCESSES : FINDING_UNLISTED_PROCESSES;
    if (others && others >= least) add_note(e, device, MESSAGE(kind, .bytes = others, .whole = record->driver_total));
}

/* False unless the part outside PyTorch keeps growing. Kernels that load on first use make it rise and level off. */
static bool report_outside_growth(const struct evidence *e, const struct device *device)
{
    /* Without the allocator's total, the tensors that a census misses would count as outside. */
    if (e->steps < STEPS_FOR_A_VERDICT || device->last->source == SOURCE_CENSUSES) return false;
    struct series series = outside_by_step(e, device);
    struct trend rise = trend_of(e->arena, series, NOTABLE_BYTES);
    if (trend_shape(&rise, SURE_GAINS) != SHAPE_GROWING || series_last(series).value < BULK_BYTES || rise.rate < 1)
        return false;
    if (!device->asked->driver_process) {
        verdict_doubt(e->out, MESSAGE(DOUBT_DEVICE_FILLS, .device = device->name, .rate = rise.rate));
        return false;
    }
    e->out->growth.bytes_per_step += rise.rate;
    vec_each (arrays, &e->out->findings) {
        if (arrays->severity != SEVERITY_LEAK || !arrays->holder_count || !strstr(arrays->holders[0], "cupy."))
            continue;
        arrays->device = say(e, "%s", device->name);
        arrays->bytes = arrays->what.bytes = to_u64(rise.risen);
        arrays->bytes_per_step = rise.rate;
        return true;
    }
    struct finding *finding = finding_add_rise(e, MESSAGE(FINDING_GROWS_OUTSIDE_PYTORCH, .device = device->name), rise);
    finding_add_holder(e, finding, say(e, "(native) outside PyTorch on %s", device->name));
    lines_keep_at(e, finding, lines_that_opens(e, HANDLE_DEVICE_MEMORY));
    finding->allocated_at = finding->kept_at;
    return true;
}

static void note_outside(const struct evidence *e, const struct device *device)
{
    uint64_t outside = outside_pytorch(device->asked);
    if (device->asked->source != SOURCE_CENSUSES && outside && outside >= usual_overhead(device->asked, 1))
        add_note(e, device, MESSAGE(FINDING_OUTSIDE_PYTORCH, .bytes = outside));
}

static void note_silent_allocator(const struct evidence *e, const struct device *device)
{
    const struct rec_device *last = device->last;
    if (last->source == SOURCE_REPORTS) return;
    struct finding *note =
        add_note(e, device,
                 MESSAGE(FINDING_SILENT_ALLOCATOR, .bytes = last->allocated, .flag = last->source == SOURCE_COUNTERS));
    if (str_starts(device->name, "cuda")) finding_advise(e, note, MESSAGE(REMEDY_CACHING_ALLOCATOR));
}

static size_t find_devices(const struct evidence *e, struct device *devices)
{
    size_t count = 0;
    vec_each (record, &e->trace->devices) {
        size_t i = 0;
        while (i < count && devices[i].last->device != record->device) i++;
        if (i == count && count < MAX_DEVICES) devices[count++] = device_of(e, record);
    }
    return count;
}

void cause_devices(const struct evidence *e)
{
    struct device devices[MAX_DEVICES];
    size_t count = find_devices(e, devices), others = e->out->findings.count;
    for (const struct device *device = devices; device < devices + count; device++) {
        list(e, device);
        note_silent_allocator(e, device);
        note_cache(e, device);
        if (device->failed && !outlived(e, device->failed)) note_fragmentation(e, device);
        if (device->failed) note_caught_failures(e, device);
        if (!report_outside_growth(e, device)) note_outside(e, device);
        note_other_processes(e, device);
        if (device->last->pinned_host >= CONTEXT_BYTES)
            finding_add(e, MESSAGE(FINDING_PINNED_HOST, .bytes = device->last->pinned_host));
    }
    for (size_t i = others; i < e->out->findings.count; i++)
        e->out->findings.at[i].is_always_shown = diagnosis_died(e->out);
}
