/* memory_viz.c: a trace's totals, retold as allocations and frees in the layout of torch.cuda.memory._dump_snapshot.
 *
 * A trace knows the live tensor bytes of each origin, a line and a category, only at some moments: its anatomies, or
 * without any its censuses. An origin that has grown since the last moment gets a block for the difference, and one
 * that has shrunk loses its newest blocks. Frees come first, so the total between two moments is never above both.
 *
 * The viewer needs every block to lie in a segment. Each gets one of exactly its size, so that the file shows no
 * cache or fragmentation that was never measured. */
#include <errno.h>
#include <inttypes.h>

#include "base/err.h"
#include "base/util.h"
#include "diagnose/peak.h"
#include "report/export/export.h"
#include "report/export/labels.h"
#include "report/export/pickler.h"

/* Far from 0, which readers take for no address. */
#define FIRST_ADDRESS (UINT64_C(1) << 32)
/* The viewer colours by category, and fails on a file that has categories but none of this name. */
#define UNKNOWN "unknown"
enum { ALIGNMENT = 512 };

struct origin {
    struct {
        const char *file, *function; /* the file is "" for no frame */
        uint64_t line;
    } frames[2]; /* innermost first: the library's, then the user's */
    const char *category;
    size_t device;         /* in the viewer, where each device of each process is one */
    struct block *newest;  /* of its live blocks */
    uint64_t live, wanted; /* bytes at the last moment, and at the coming one */
};

struct block {
    uint64_t address, bytes; /* the address is made up, and is never used again */
    size_t origin;
    struct block *older;
    bool is_freed;
};

struct viz {
    struct pickler p;
    VEC(const char *) devices;
    VEC(struct origin) origins;
    VEC(struct block *) blocks;
    uint64_t addresses_used;
    struct arena arena;
    /* The device whose history is being written. */
    const struct trace *trace;
    size_t first_origin;
    struct map origin_by_key; /* 1 + an index */
    uint64_t wanted, time_us;
    const char *moment;
};

static void put_origin(struct pickler *p, const struct origin *origin)
{
    pickler_string(p, "category", origin ? origin->category : UNKNOWN);
    pickler_open(p, "frames", PICKLER_LIST);
    for (size_t i = 0; origin && i < COUNT_OF(origin->frames); i++) {
        if (!origin->frames[i].file[0]) continue;
        pickler_open(p, NULL, PICKLER_DICT);
        pickler_string(p, "filename", origin->frames[i].file);
        pickler_int(p, "line", origin->frames[i].line);
        pickler_string(p, "name", origin->frames[i].function);
        pickler_close(p);
    }
    pickler_close(p);
}

/* `origin` may be NULL. For a failure, the block's address is what the device had free. */
static void put_event(struct viz *viz, enum allocator_action action, const struct origin *origin, struct block block)
{
    struct pickler *p = &viz->p;
    pickler_open(p, NULL, PICKLER_DICT);
    pickler_string(p, "action", action_name(action));
    pickler_int(p, action == ACTION_OOM ? "device_free" : "addr", block.address);
    pickler_int(p, "size", block.bytes);
    pickler_int(p, "stream", 0);
    pickler_int(p, "time_us", viz->time_us);
    pickler_string(p, "user_metadata", viz->moment);
    put_origin(p, origin);
    pickler_close(p);
}

static const char *copy_string(struct viz *viz, uint64_t number)
{
    return arena_printf(&viz->arena, "%s", trace_string(viz->trace, number));
}

static void want(struct viz *viz, uint64_t site_number, const char *category, uint64_t bytes)
{
    uint64_t *index = map_ensure(&viz->origin_by_key, hash_mix(hash_string(category), site_number));
    if (!*index) {
        const struct rec_site *site = trace_site(viz->trace, site_number);
        struct origin origin = {
            {{copy_string(viz, site->library_file), copy_string(viz, site->library_function), site->library_line},
             {copy_string(viz, site->file), copy_string(viz, site->function), site->line}},
            category,
            viz->devices.count - 1};
        (void)vec_add(&viz->origins, origin);
        *index = viz->origins.count;
    }
    viz->origins.at[*index - 1].wanted += bytes;
    viz->wanted += bytes;
}

static void shrink(struct viz *viz, struct origin *origin)
{
    for (; origin->live > origin->wanted; origin->newest = origin->newest->older) {
        origin->live -= origin->newest->bytes;
        origin->newest->is_freed = true;
        put_event(viz, ACTION_FREE_REQUESTED, origin, *origin->newest);
        put_event(viz, ACTION_FREE_COMPLETED, origin, *origin->newest);
        put_event(viz, ACTION_SEGMENT_FREE, origin, *origin->newest);
    }
}

static void grow(struct viz *viz, struct origin *origin)
{
    if (origin->live < origin->wanted) {
        struct block *block = arena_alloc(&viz->arena, 1, sizeof *block);
        *block = (struct block){FIRST_ADDRESS + viz->addresses_used, origin->wanted - origin->live,
                                (size_t)(origin - viz->origins.at), origin->newest};
        (void)vec_add(&viz->blocks, block);
        viz->addresses_used += (block->bytes / ALIGNMENT + 1) * ALIGNMENT;
        origin->newest = block;
        put_event(viz, ACTION_SEGMENT_ALLOC, origin, *block);
        put_event(viz, ACTION_ALLOC, origin, *block);
    }
    origin->live = origin->wanted;
    origin->wanted = 0;
}

/* Brings the blocks to what has been wanted since the last moment. A trace lists only so many origins, and the rest
 * of `total` gets one without frames. */
static void reach_moment(struct viz *viz, uint64_t total, uint64_t time_us, const char *name)
{
    want(viz, 0, UNKNOWN, excess(total, viz->wanted));
    viz->wanted = 0;
    viz->time_us = max_u64(viz->time_us, viz->trace->process.started_us + time_us);
    viz->moment = name;
    for (size_t i = viz->first_origin; i < viz->origins.count; i++) shrink(viz, &viz->origins.at[i]);
    for (size_t i = viz->first_origin; i < viz->origins.count; i++) grow(viz, &viz->origins.at[i]);
    put_event(viz, ACTION_SNAPSHOT, NULL, (struct block){0});
}

static void open_device(struct viz *viz, const char *name)
{
    (void)vec_add(&viz->devices, arena_printf(&viz->arena, "%s, %s", label_process(&viz->arena, viz->trace), name));
    viz->first_origin = viz->origins.count;
    viz->time_us = 0;
    map_free(&viz->origin_by_key);
    pickler_open(&viz->p, NULL, PICKLER_LIST);
}

static void put_censuses(struct viz *viz)
{
    /* All that a census's row knows of a category. */
    static const char *const phases[PHASE_COUNT] = {"made in forward", "made in backward", "made by the optimizer"};
    open_device(viz, "all devices");
    vec_each (census, &viz->trace->censuses) {
        const struct rec_census *head = &census->head;
        for (const struct rec_row *row = census->rows; row < census->rows + head->rows; row++)
            want(viz, row->site, row->phase < PHASE_COUNT ? phases[row->phase] : UNKNOWN, row->bytes);
        reach_moment(viz, head->tensor_bytes, head->time_us,
                     arena_printf(&viz->arena, "census (%s) at %s %" PRIu64, label_census_kind(head->kind),
                                  label_clock(&viz->arena, head->clock), head->step));
    }
    pickler_close(&viz->p);
}

static const char *category_name(uint64_t category)
{
    if (category == CATEGORY_REMAINS) return "remains of earlier steps";
    return category < CATEGORY_COUNT ? peak_category_name((enum category)category) : UNKNOWN;
}

/* By the driver's first reading after a failure, or 0 without one. */
static uint64_t free_at_failure(const struct trace *trace, const struct rec_anatomy *anatomy)
{
    vec_each (device, &trace->devices)
        if (device->device == anatomy->device && device->failures && device->failed_request == anatomy->requested)
            return excess(device->driver_total, device->driver_used);
    return 0;
}

static void put_anatomies(struct viz *viz, uint64_t device)
{
    const struct trace *trace = viz->trace;
    open_device(viz, device_name(&viz->arena, device));
    vec_each (anatomy, &trace->anatomies) {
        if (anatomy->device != device) continue;
        const struct rec_part *parts = trace_parts(trace, anatomy);
        for (uint64_t i = 0; i < anatomy->parts; i++)
            want(viz, parts[i].site, category_name(parts[i].category), parts[i].at_peak);
        bool has_failed = anatomy->kind == ANATOMY_OUT_OF_MEMORY;
        const char *what = has_failed                      ? "out of memory in"
                           : anatomy->kind == ANATOMY_STEP ? "peak of"
                                                           : "peak so far of";
        reach_moment(
            viz, anatomy->bytes, export_anatomy_time(trace, anatomy),
            arena_printf(&viz->arena, "%s %s %" PRIu64, what, label_clock(&viz->arena, anatomy->clock), anatomy->step));
        if (has_failed)
            put_event(viz, ACTION_OOM, NULL, (struct block){free_at_failure(trace, anatomy), anatomy->requested});
    }
    pickler_close(&viz->p);
}

static void add_process(void *context, const struct trace *trace, const struct rec_end *launcher)
{
    (void)launcher;
    struct viz *viz = context;
    struct map seen = {0};
    viz->trace = trace;
    if (!trace->anatomies.count && trace->censuses.count) put_censuses(viz);
    vec_each (anatomy, &trace->anatomies)
        if (!(*map_ensure(&seen, hash_mix(0, anatomy->device)))++) put_anatomies(viz, anatomy->device);
    map_free(&seen);
}

static void put_segment(struct pickler *p, const struct origin *origin, const struct block *block)
{
    static const char *const sizes[] = {"total_size", "allocated_size", "active_size", "requested_size"};
    pickler_open(p, NULL, PICKLER_DICT);
    pickler_int(p, "device", origin->device);
    pickler_int(p, "address", block->address);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) pickler_int(p, sizes[i], block->bytes);
    pickler_int(p, "stream", 0);
    pickler_string(p, "segment_type", "large");
    pickler_open(p, "segment_pool_id", PICKLER_TUPLE);
    pickler_int(p, NULL, 0);
    pickler_int(p, NULL, 0);
    pickler_close(p);
    pickler_bool(p, "is_expandable", false);
    put_origin(p, origin);
    pickler_open(p, "blocks", PICKLER_LIST);
    pickler_open(p, NULL, PICKLER_DICT);
    pickler_int(p, "address", block->address);
    pickler_int(p, "size", block->bytes);
    pickler_int(p, "requested_size", block->bytes);
    pickler_string(p, "state", block_state_name(BLOCK_ALLOCATED));
    put_origin(p, origin);
    pickler_close(p);
    pickler_close(p);
    pickler_close(p);
}

static void put_ending(struct viz *viz)
{
    struct pickler *p = &viz->p;
    pickler_open(p, "segments", PICKLER_LIST);
    vec_each (block, &viz->blocks)
        if (!(*block)->is_freed) put_segment(p, &viz->origins.at[(*block)->origin], *block);
    pickler_close(p);
    /* The viewer shows the allocator's settings as text, which makes them the place for a legend. */
    pickler_open(p, "allocator_settings", PICKLER_DICT);
    pickler_string(p, "caulk", "Blocks are totals for a line and a category. Addresses and segments are made up.");
    pickler_open(p, "devices", PICKLER_LIST);
    vec_each (name, &viz->devices) pickler_string(p, NULL, *name);
    pickler_close(p);
    pickler_close(p);
}

int export_memory_viz(const struct traces *traces, struct text *out, struct err *err)
{
    struct viz viz = {.p.out = out};
    pickler_open(&viz.p, NULL, PICKLER_DICT);
    pickler_open(&viz.p, "device_traces", PICKLER_LIST);
    int result = export_visit(traces, add_process, &viz, err);
    pickler_close(&viz.p);
    put_ending(&viz);
    pickler_close(&viz.p);
    if (!result && !viz.addresses_used)
        result = err_set(err, -ENODATA,
                         "cannot export %s: it records no live tensors, so the viewer would have nothing to show",
                         traces->name);
    if (!result && viz.devices.count > SNAPSHOT_MAX_DEVICES)
        result =
            err_set(err, -E2BIG,
                    "cannot export %s: its processes have more than %d devices in all; export one trace file at a time",
                    traces->name, SNAPSHOT_MAX_DEVICES);
    vec_free(&viz.devices);
    vec_free(&viz.origins);
    vec_free(&viz.blocks);
    map_free(&viz.origin_by_key);
    arena_free(&viz.arena);
    return result;
}
