/* model.c: reads segments, blocks and events out of the pickle. It follows a fixed schema to a fixed depth, so a
 * value that holds itself does no harm. */
#include "snapshot/model.h"

#include <errno.h>

#include "base/err.h"
#include "base/util.h"
#include "snapshot/pickle.h"
#include "snapshot/stacks.h"

#define MAX_TOTAL_BYTES (UINT64_C(1) << 62)

const char *const snap_action_names[SNAP_ACTION_COUNT] = {
    [SNAP_ALLOC] = "alloc",
    [SNAP_FREE_REQUESTED] = "free_requested",
    [SNAP_FREE_COMPLETED] = "free_completed",
    [SNAP_SEGMENT_ALLOC] = "segment_alloc",
    [SNAP_SEGMENT_FREE] = "segment_free",
    [SNAP_SEGMENT_MAP] = "segment_map",
    [SNAP_SEGMENT_UNMAP] = "segment_unmap",
    [SNAP_SNAPSHOT] = "snapshot",
    [SNAP_OOM] = "oom",
    [SNAP_OTHER_ACTION] = "other",
};

struct reader {
    struct snap_model *model;
    const struct pickle *pickle;
    struct snap_stacks *stacks;
    size_t records;
    uint64_t total_bytes;
    struct err *err;
    int result; /* the first failure */
};

static void reject(struct reader *r, const char *subject, const char *fault)
{
    if (!r->result) r->result = err_set(r->err, -EINVAL, "not a PyTorch memory snapshot: %s %s", subject, fault);
}

/* Each real record is an object of its own. Counting them stops lists that multiply by referring to the same ones. */
static bool begin_record(struct reader *r, pickle_id record, const char *what)
{
    if (pickle_kind(r->pickle, record) != PICKLE_DICT) reject(r, what, "is not a dict");
    if (++r->records > pickle_object_count(r->pickle)) reject(r, "it", "repeats the same records over and over");
    return !r->result;
}

static pickle_id read_list(struct reader *r, pickle_id value, const char *what)
{
    enum pickle_kind kind = pickle_kind(r->pickle, value);
    if (kind != PICKLE_LIST && kind != PICKLE_TUPLE) reject(r, what, "is missing or not a list");
    return value;
}

static uint64_t read_number(struct reader *r, pickle_id record, const char *key)
{
    pickle_id value = pickle_get(r->pickle, record, key);
    if (pickle_kind(r->pickle, value) != PICKLE_INT) reject(r, key, "is missing or not an integer");
    return pickle_int(r->pickle, value);
}

static uint64_t read_number_or(struct reader *r, pickle_id record, const char *key, uint64_t fallback)
{
    return pickle_get(r->pickle, record, key) ? read_number(r, record, key) : fallback;
}

static uint64_t read_size(struct reader *r, pickle_id record, const char *key)
{
    uint64_t size = read_number(r, record, key);
    if (size >= MAX_TOTAL_BYTES - r->total_bytes) reject(r, key, "is negative or impossibly large");
    if (r->result) return 0;
    r->total_bytes += size;
    return size;
}

static uint64_t read_size_or(struct reader *r, pickle_id record, const char *key, uint64_t fallback)
{
    return pickle_get(r->pickle, record, key) ? read_size(r, record, key) : fallback;
}

/* NULL after a failure. Valid until the next call. */
static struct snap_device *find_device(struct reader *r, uint64_t index)
{
    if (index >= SNAP_MAX_DEVICES) reject(r, "a device index", "is out of range");
    if (r->result) return NULL;
    (void)vec_reserve(&r->model->devices, index + 1);
    r->model->devices.count = max_u64(r->model->devices.count, index + 1);
    return &r->model->devices.at[index];
}

static enum snap_state read_state(struct reader *r, pickle_id block)
{
    pickle_id state = pickle_get(r->pickle, block, "state");
    if (pickle_is(r->pickle, state, "active_allocated")) return SNAP_ALLOCATED;
    if (pickle_is(r->pickle, state, "inactive")) return SNAP_INACTIVE;
    /* PyTorch's writer and its documentation name this state differently. */
    if (!pickle_is(r->pickle, state, "active_pending_free") && !pickle_is(r->pickle, state, "active_awaiting_free"))
        reject(r, "a block's state", "is missing or unknown");
    return SNAP_AWAITING_FREE;
}

/* In the old layout a block has no address, and its frames and requested size are in the first entry of `history`. */
static struct snap_block read_block(struct reader *r, pickle_id record, uint64_t implied_address)
{
    struct snap_block block = {.size = read_size(r, record, "size")};
    block.address = read_number_or(r, record, "address", implied_address);
    block.state = read_state(r, record);
    /* An inactive block may still show its last tenant's size and frames. */
    if (block.state == SNAP_INACTIVE) return block;
    pickle_id history = pickle_item(r->pickle, pickle_get(r->pickle, record, "history"), 0);
    block.requested = read_size_or(r, record, "requested_size", read_size_or(r, history, "real_size", block.size));
    block.stack = snap_stacks_add(r->stacks, pickle_get(r->pickle, history ? history : record, "frames"));
    return block;
}

static void read_segment(struct reader *r, pickle_id record)
{
    const struct pickle *pickle = r->pickle;
    if (!begin_record(r, record, "a segment")) return;
    struct snap_device *device = find_device(r, read_number_or(r, record, "device", 0));
    if (!device) return;
    pickle_id pool = pickle_get(pickle, record, "segment_pool_id");
    struct snap_segment segment = {
        .size = read_size(r, record, "total_size"),
        .first_block = device->blocks.count,
        .is_small = pickle_is(pickle, pickle_get(pickle, record, "segment_type"), "small"),
        .is_expandable = pickle_int(pickle, pickle_get(pickle, record, "is_expandable")),
        .is_private =
            pickle_int(pickle, pickle_item(pickle, pool, 0)) || pickle_int(pickle, pickle_item(pickle, pool, 1)),
    };
    segment.address = read_number(r, record, "address");
    pickle_id blocks = read_list(r, pickle_get(pickle, record, "blocks"), "blocks");
    uint64_t address = segment.address;
    for (size_t i = 0; i < pickle_length(pickle, blocks); i++) {
        if (!begin_record(r, pickle_item(pickle, blocks, i), "a block")) return;
        struct snap_block block = read_block(r, pickle_item(pickle, blocks, i), address);
        address = block.address + block.size;
        if (block.state == SNAP_ALLOCATED) segment.allocated += block.size;
        segment.requested += block.requested;
        segment.block_count++;
        vec_add(&device->blocks, block);
    }
    segment.allocated = read_size_or(r, record, "allocated_size", segment.allocated);
    segment.requested = read_size_or(r, record, "requested_size", segment.requested);
    vec_add(&device->segments, segment);
}

static struct snap_event read_event(struct reader *r, pickle_id record)
{
    pickle_id action = pickle_get(r->pickle, record, "action");
    struct snap_event event = {0};
    while (event.action < SNAP_OTHER_ACTION && !pickle_is(r->pickle, action, snap_action_names[event.action]))
        event.action++;
    if (event.action == SNAP_OOM) {
        /* A request that failed can be of any size, and enters no sum. */
        event.size = min_u64(read_number(r, record, "size"), MAX_TOTAL_BYTES);
        event.address = read_size_or(r, record, "device_free", 0);
    } else if (event.action != SNAP_SNAPSHOT && event.action != SNAP_OTHER_ACTION) {
        event.size = read_size(r, record, "size");
        event.address = read_number(r, record, "addr");
    }
    if (event.action == SNAP_ALLOC || event.action == SNAP_OOM)
        event.stack = snap_stacks_add(r->stacks, pickle_get(r->pickle, record, "frames"));
    return event;
}

static void read_histories(struct reader *r, pickle_id histories)
{
    for (size_t index = 0; index < pickle_length(r->pickle, histories) && !r->result; index++) {
        pickle_id events = read_list(r, pickle_item(r->pickle, histories, index), "a device's history");
        struct snap_device *device = find_device(r, index);
        for (size_t i = 0; device && i < pickle_length(r->pickle, events); i++) {
            if (!begin_record(r, pickle_item(r->pickle, events, i), "an event")) return;
            vec_add(&device->events, read_event(r, pickle_item(r->pickle, events, i)));
        }
    }
}

int snap_model_read(struct snap_model *model, const struct pickle *pickle, struct err *err)
{
    struct reader r = {.model = model, .pickle = pickle, .stacks = snap_stacks_new(model, pickle), .err = err};
    /* torch.cuda.memory_snapshot() gives the list of segments alone. */
    pickle_id root = pickle_root(pickle);
    pickle_id segments = pickle_kind(pickle, root) == PICKLE_LIST ? root : pickle_get(pickle, root, "segments");
    read_list(&r, segments, "segments");
    for (size_t i = 0; i < pickle_length(pickle, segments) && !r.result; i++)
        read_segment(&r, pickle_item(pickle, segments, i));
    pickle_id histories = pickle_get(pickle, root, "device_traces");
    if (histories) read_histories(&r, read_list(&r, histories, "device_traces"));
    snap_stacks_free(r.stacks);
    return r.result;
}

void snap_model_free(struct snap_model *model)
{
    vec_each (device, &model->devices) {
        vec_free(&device->segments);
        vec_free(&device->blocks);
        vec_free(&device->events);
    }
    vec_free(&model->devices);
    vec_free(&model->sites);
    vec_free(&model->stacks);
    arena_free(&model->strings);
}
