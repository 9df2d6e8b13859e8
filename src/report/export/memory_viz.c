/* memory_viz.c: a replay in the layout of torch.cuda.memory._dump_snapshot.
 *
 * The viewer needs every block to lie in a segment. Each gets one of exactly its size, so that the file shows no
 * cache or fragmentation that was never measured. */
#include <errno.h>

#include "base/err.h"
#include "base/util.h"
#include "report/export/export.h"
#include "report/export/pickler.h"
#include "report/export/replay.h"
#include "snapshot/model.h"

struct memory_viz {
    struct text *out;
    struct replay replay;
};

/* `origin` may be NULL. */
static void put_frames(struct pickler *p, const struct replay_origin *origin)
{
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

static void put_block(struct pickler *p, const struct replay_block *block)
{
    pickler_open(p, NULL, PICKLER_DICT);
    pickler_int(p, "address", block->address);
    pickler_int(p, "size", block->bytes);
    pickler_int(p, "requested_size", block->bytes);
    pickler_string(p, "state", "active_allocated");
    pickler_string(p, "category", block->origin->category);
    put_frames(p, block->origin);
    pickler_close(p);
}

static void put_segment(struct pickler *p, size_t device, const struct replay_block *block)
{
    static const char *const sizes[] = {"total_size", "allocated_size", "active_size", "requested_size"};
    pickler_open(p, NULL, PICKLER_DICT);
    pickler_int(p, "device", device);
    pickler_int(p, "address", block->address);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) pickler_int(p, sizes[i], block->bytes);
    pickler_int(p, "stream", 0);
    pickler_string(p, "segment_type", "large");
    pickler_open(p, "segment_pool_id", PICKLER_TUPLE);
    pickler_int(p, NULL, 0);
    pickler_int(p, NULL, 0);
    pickler_close(p);
    pickler_bool(p, "is_expandable", false);
    put_frames(p, block->origin);
    pickler_open(p, "blocks", PICKLER_LIST);
    put_block(p, block);
    pickler_close(p);
    pickler_close(p);
}

static void put_entry(struct pickler *p, enum snap_action action, const struct replay_event *event)
{
    const struct replay_block *block = event->block;
    pickler_open(p, NULL, PICKLER_DICT);
    pickler_string(p, "action", snap_action_names[action]);
    if (action == SNAP_OOM)
        pickler_int(p, "device_free", event->device_free);
    else
        pickler_int(p, "addr", block ? block->address : 0);
    pickler_int(p, "size", block ? block->bytes : event->requested);
    pickler_int(p, "stream", 0);
    pickler_int(p, "time_us", event->time_us);
    /* The viewer colours by category, and fails on a file that has categories but none called "unknown". */
    pickler_string(p, "category", block ? block->origin->category : REPLAY_UNKNOWN);
    pickler_string(p, "user_metadata", event->moment);
    put_frames(p, block ? block->origin : NULL);
    pickler_close(p);
}

static void put_event(struct pickler *p, const struct replay_event *event)
{
    switch (event->action) {
    case REPLAY_ALLOC:
        put_entry(p, SNAP_SEGMENT_ALLOC, event);
        put_entry(p, SNAP_ALLOC, event);
        break;
    case REPLAY_FREE:
        put_entry(p, SNAP_FREE_REQUESTED, event);
        put_entry(p, SNAP_FREE_COMPLETED, event);
        put_entry(p, SNAP_SEGMENT_FREE, event);
        break;
    case REPLAY_MOMENT:
        put_entry(p, SNAP_SNAPSHOT, event);
        break;
    case REPLAY_FAILURE:
        put_entry(p, SNAP_OOM, event);
        break;
    }
}

/* The viewer shows the allocator's settings as text, which makes them the place for a legend. */
static void put_legend(struct pickler *p, const struct replay *replay)
{
    pickler_open(p, "allocator_settings", PICKLER_DICT);
    pickler_string(p, "caulk", "Blocks are totals for a line and a category. Addresses and segments are made up.");
    pickler_open(p, "devices", PICKLER_LIST);
    vec_each (lane, &replay->lanes) pickler_string(p, NULL, lane->name);
    pickler_close(p);
    pickler_close(p);
}

static void put_snapshot(struct pickler *p, const struct replay *replay)
{
    pickler_open(p, NULL, PICKLER_DICT);
    pickler_open(p, "segments", PICKLER_LIST);
    for (size_t device = 0; device < replay->lanes.count; device++)
        vec_each (event, &replay->lanes.at[device].events)
            if (event->action == REPLAY_ALLOC && event->block->is_live) put_segment(p, device, event->block);
    pickler_close(p);
    pickler_open(p, "device_traces", PICKLER_LIST);
    vec_each (lane, &replay->lanes) {
        pickler_open(p, NULL, PICKLER_LIST);
        vec_each (event, &lane->events) put_event(p, event);
        pickler_close(p);
    }
    pickler_close(p);
    put_legend(p, replay);
    pickler_close(p);
}

static void *begin(struct text *out)
{
    struct memory_viz *viz = mem_grow(NULL, 0, sizeof *viz);
    viz->out = out;
    return viz;
}

static void add_process(void *state, const struct trace *trace, const struct rec_end *launcher)
{
    (void)launcher;
    replay_add(&((struct memory_viz *)state)->replay, trace);
}

static int finish(void *state, struct err *err)
{
    struct memory_viz *viz = state;
    int result = 0;
    if (!viz->replay.addresses_used)
        result = err_set(err, -ENODATA, "it records no live tensors, so the viewer would have nothing to show");
    else if (viz->replay.lanes.count > SNAP_MAX_DEVICES)
        result = err_set(err, -E2BIG, "its processes have more than %d devices in all; export one trace file at a time",
                         SNAP_MAX_DEVICES);
    else
        put_snapshot(&(struct pickler){.out = viz->out}, &viz->replay);
    replay_free(&viz->replay);
    mem_release(viz, sizeof *viz);
    return result;
}

const struct export_format export_memory_viz = {"memory-viz", true, begin, add_process, finish, NULL};
