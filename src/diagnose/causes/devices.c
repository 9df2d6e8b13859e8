/* devices.c: where an accelerator's memory is when it is in no tensor: the allocator's cache and its holes, the context
 * and other libraries, and other processes. */
#include "diagnose/causes/causes.h"

#include "diagnose/doubts.h"
#include "diagnose/floors.h"

enum { MAX_DEVICES = 64, LEAST_RISES = 4 };
/* The driver hands out memory 2 MiB at a time. */
#define DRIVER_NOISE (1.0 * MB)
#define LEAST_OUTSIDE_RISE (16.0 * MB)
#define LEAST_NOTED (64 * MB)
/* A context with cuBLAS and cuDNN loaded stays under this, and so does what the driver keeps for itself. */
#define USUAL_OVERHEAD (1000 * MB)

struct device {
    const char *name;
    const struct rec_device *last;
    const struct rec_device *asked;  /* the latest with the driver's figures, or else `last` */
    const struct rec_device *failed; /* the first that tells of the last failure, or NULL */
};

static struct device device_of(const struct evidence *e, const struct rec_device *first)
{
    struct device device = {evidence_device(e, first->device), first, first, NULL};
    vec_each (record, &e->trace->devices) {
        if (record->device != first->device) continue;
        device.last = record;
        if (record->driver_total || !device.asked->driver_total) device.asked = record;
        if (record->failures > (device.failed ? device.failed->failures : 0)) device.failed = record;
    }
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

static uint64_t step_at(const struct evidence *e, uint64_t tick)
{
    const struct rec_census *nearest = NULL;
    EACH_CENSUS (r, e)
        if (r->census->head.clock == e->clock && r->census->head.tick <= tick) nearest = &r->census->head;
    return nearest ? nearest->step : 0;
}

static struct finding *add_note(const struct evidence *e, const struct device *device, uint64_t bytes)
{
    struct finding *note = finding_add(e, SEVERITY_NOTE, "allocator-reserve");
    note->device = device->name;
    note->bytes = bytes;
    return note;
}

static void list(const struct evidence *e, const struct device *device)
{
    const struct rec_device *last = device->last, *asked = device->asked;
    (void)vec_add(&e->out->devices, (struct device_memory){.name = device->name,
                                                           .pid = e->out->process.pid,
                                                           .allocated = last->allocated,
                                                           .reserved = last->reserved,
                                                           .peak_allocated = last->peak_allocated,
                                                           .peak_reserved = last->peak_reserved,
                                                           .driver_process = asked->driver_process,
                                                           .driver_used = asked->driver_used,
                                                           .driver_total = asked->driver_total,
                                                           .is_unreported = last->source != SOURCE_REPORTS,
                                                           .is_counted = last->source == SOURCE_COUNTERS,
                                                           .failures = last->failures,
                                                           .pinned_host = last->pinned_host});
}

/* At the end of a step the activations have gone back to the cache, so some of it is always there. */
static void note_cache(const struct evidence *e, const struct device *device)
{
    const struct rec_device *last = device->last;
    uint64_t cache = excess(last->reserved, last->allocated);
    if (device->failed || cache < max_u64(LEAST_NOTED, last->reserved / 4)) return;
    struct finding *note = add_note(e, device, cache);
    note->title =
        say(e, "%s of %s is PyTorch's cache, not a leak: it is free for new tensors, but nvidia-smi counts it",
            BYTES(cache), device->name);
    uint64_t spare = excess(last->reserved, last->peak_allocated);
    if (spare >= max_u64(LEAST_NOTED, last->reserved / 4))
        note->fix = say(e,
                        "%s of it was not needed even at the peak; PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True "
                        "lets blocks of changing sizes share their memory",
                        BYTES(spare));
}

/* The allocator gives back every wholly free segment before it fails, so what is left free lies between live blocks. */
static void note_fragmentation(const struct evidence *e, const struct device *device)
{
    const struct rec_device *failed = device->failed;
    uint64_t holes = excess(failed->failed_reserved, failed->failed_allocated);
    if (holes < failed->failed_request || !holes) return;
    struct finding *note = add_note(e, device, holes);
    note->title = say(e, "%s is fragmented: a request for %s failed while %s was reserved but free, in smaller pieces",
                      device->name, BYTES(failed->failed_request), BYTES(holes));
    note->fix = "run with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. empty_cache() cannot help: each piece "
                "shares its segment with a live tensor, and only wholly free segments can be given back";
}

/* A run that ends in any other way just after a failure may have ended because of it. */
static bool outlived(const struct evidence *e, const struct rec_device *failed)
{
    if (e->out->ended == ENDED_OUT_OF_MEMORY) return false;
    return e->out->ended == ENDED_EXIT ||
           (e->trace->samples.count && vec_last(&e->trace->samples)->tick > failed->tick);
}

static void note_caught_failures(const struct evidence *e, const struct device *device)
{
    const struct rec_device *failed = device->failed;
    uint64_t caught = failed->failures - !outlived(e, failed);
    if (!caught) return;
    struct finding *note = add_note(e, device, failed->failed_allocated);
    note->title = say(e,
                      "%s ran out of memory %s, and the error was caught; the last failure asked for %s with %s "
                      "allocated",
                      device->name, caught == 1 ? "once" : say(e, "%s times", COUNT(caught)),
                      BYTES(failed->failed_request), BYTES(failed->failed_allocated));
    note->fix = "retry after the `except` block, not inside it: until then the exception keeps the failed step's "
                "tensors. empty_cache() frees nothing more, since PyTorch empties the cache before it raises";
}

static void note_other_processes(const struct evidence *e, const struct device *device)
{
    const struct rec_device *record = device->failed && device->failed->driver_used ? device->failed : device->asked;
    uint64_t others = excess(record->driver_used, max_u64(record->driver_process, held_by_pytorch(record)));
    uint64_t least = min_u64(USUAL_OVERHEAD * (record->driver_process ? 1 : 2), record->driver_total / 5);
    if (!others || others < least) return;
    struct finding *note = add_note(e, device, others);
    note->title =
        record->driver_process
            ? say(e, "other processes hold %s of %s's %s", BYTES(others), device->name, BYTES(record->driver_total))
            : say(e,
                  "other processes, or this one outside PyTorch, hold %s of %s's %s; the driver does not "
                  "list this process, as happens in a container",
                  BYTES(others), device->name, BYTES(record->driver_total));
    note->fix = "nvidia-smi, run on the host, lists them; CUDA_VISIBLE_DEVICES picks another device";
}

/* False unless the part outside PyTorch keeps growing. Kernels that load on first use make it rise and level off. */
static bool report_outside_growth(const struct evidence *e, const struct device *device)
{
    /* Without the allocator's total, the tensors that a census misses would count as outside. */
    if (e->steps < STEPS_FOR_A_VERDICT || device->last->source == SOURCE_CENSUSES) return false;
    struct series series = series_make(e->arena, e->trace->devices.count);
    vec_each (record, &e->trace->devices) {
        uint64_t by_driver = device->asked->driver_process ? record->driver_process : record->driver_used;
        if (record->device != device->last->device || !by_driver) continue;
        double step = (double)step_at(e, record->tick);
        if (step >= WARM_UP_STEPS && (!series.count || step > series.at[series.count - 1].step))
            series_add(&series, step, (double)excess(by_driver, held_by_pytorch(record)));
    }
    if (series.count <= LEAST_RISES) return false;
    struct point first = series.at[0], last = series.at[series.count - 1];
    struct course course = course_of(series, first.value, DRIVER_NOISE);
    double rate = series_slope(series);
    if (course_shape(&course, LEAST_RISES) != SHAPE_GROWING || last.value - first.value < LEAST_OUTSIDE_RISE ||
        rate < 1)
        return false;
    if (!device->asked->driver_process) {
        doubts_add(
            e,
            say(e,
                "%s is filling by %s a step outside PyTorch, and the driver does not say in which process, as happens "
                "in a container; run with `docker run --pid=host` to tell",
                device->name, BYTES(rate)));
        return false;
    }

    struct finding *finding = finding_add(e, SEVERITY_LEAK, "native-growth");
    finding->device = device->name;
    finding->bytes = to_u64(last.value - first.value);
    finding->bytes_per_step = rate;
    finding->title = say(e, "memory on %s grows outside PyTorch's allocator", device->name);
    finding_fact(e, finding, "holds", "%s since step %s, which the driver counts for this process and PyTorch does not",
                 BYTES(finding->bytes), COUNT(to_u64(first.step)));
    finding_add_holder(e, finding, say(e, "(native) outside PyTorch on %s", device->name));
    finding->fix =
        "look for what calls CUDA directly in each step: CuPy, TensorRT, an extension's cudaMalloc, or a new "
        "stream, CUDA graph or process group";
    finding->fix_reason = "empty_cache() does not reach this memory";
    e->out->growth.bytes_per_step += rate;
    return true;
}

static void note_outside(const struct evidence *e, const struct device *device)
{
    const struct rec_device *record = device->asked;
    uint64_t outside = outside_pytorch(record);
    if (record->source == SOURCE_CENSUSES || !outside || outside < min_u64(USUAL_OVERHEAD, record->driver_total / 5))
        return;
    struct finding *note = add_note(e, device, outside);
    note->title = say(e, "this process holds %s of %s outside PyTorch: the CUDA context, kernels and other libraries",
                      BYTES(outside), device->name);
    note->fix = "empty_cache() does not reach it; CUDA_MODULE_LOADING=LAZY loads only the kernels that are used";
}

static void note_silent_allocator(const struct evidence *e, const struct device *device)
{
    const struct rec_device *last = device->last;
    if (last->source == SOURCE_REPORTS) return;
    struct finding *note = add_note(e, device, last->allocated);
    note->title =
        say(e, "%s's allocator reports nothing, so its figures come from %s, and no line that allocates is known",
            device->name, last->source == SOURCE_COUNTERS ? "its counters and censuses" : "censuses");
    if (str_starts(device->name, "cuda"))
        note->fix = "for the full report, run without backend:cudaMallocAsync and PYTORCH_NO_CUDA_MEMORY_CACHING";
}

static void note_pinned_host(const struct evidence *e, const struct device *device)
{
    if (device->last->pinned_host < USUAL_OVERHEAD) return;
    struct finding *note = add_note(e, device, device->last->pinned_host);
    note->device = "cpu";
    note->title = say(e, "PyTorch holds %s of pinned host memory, by its own counters", BYTES(note->bytes));
    note->fix = "each pinned block is rounded up to a power of two and cached: pin smaller batches, or fewer at a time";
}

static const struct finding *fastest_leak(const struct evidence *e)
{
    const struct finding *fastest = NULL;
    vec_each (finding, &e->out->findings)
        if (finding->severity == SEVERITY_LEAK && (!fastest || finding->bytes_per_step > fastest->bytes_per_step))
            fastest = finding;
    return fastest;
}

/* A device is full when a step's peak no longer fits, and the peak has gone on rising since the last record. */
static void aim_forecast(const struct evidence *e, const struct device *device, double rate)
{
    double since = rate * (double)excess(e->steps, step_at(e, device->last->tick));
    e->out->growth.limit = rec_device_room(device->asked);
    e->out->growth.resident = device->last->peak_allocated + to_u64(since);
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
    size_t count = find_devices(e, devices);
    for (const struct device *device = devices; device < devices + count; device++) {
        list(e, device);
        note_silent_allocator(e, device);
        note_cache(e, device);
        if (device->failed) note_fragmentation(e, device);
        if (device->failed) note_caught_failures(e, device);
        if (!report_outside_growth(e, device)) note_outside(e, device);
        note_other_processes(e, device);
        note_pinned_host(e, device);
    }
    const struct finding *leak = fastest_leak(e);
    if (!leak || str_is(leak->device, "cpu")) return;
    e->out->growth.limit = 0; /* the host's says nothing of this leak */
    for (const struct device *device = devices; device < devices + count; device++)
        if (str_is(device->name, leak->device)) aim_forecast(e, device, leak->bytes_per_step);
}
