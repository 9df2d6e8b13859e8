/* layout.c: it follows a fixed schema to a fixed depth, so a value that holds itself does no harm. */
#include "snapshot/layout.h"

#include <errno.h>

#include "base/err.h"
#include "base/util.h"

#define MAX_TOTAL_BYTES (UINT64_C(1) << 62)

struct reader {
    struct layout *layout;
    const struct pickle *pickle;
    struct stacks *stacks;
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

/* NULL after a failure. */
static struct device_history *find_device(struct reader *r, uint64_t index)
{
    if (index < SNAPSHOT_MAX_DEVICES) return r->result ? NULL : &r->layout->devices[index];
    reject(r, "a device index", "is out of range");
    return NULL;
}

static enum block_state read_state(struct reader *r, pickle_id block)
{
    pickle_id name = pickle_get(r->pickle, block, "state");
    for (enum block_state state = 0; state < BLOCK_STATE_COUNT; state++)
        if (pickle_is(r->pickle, name, block_state_name(state))) return state;
    /* PyTorch's writer and its documentation name this state differently. */
    if (!pickle_is(r->pickle, name, "active_awaiting_free")) reject(r, "a block's state", "is missing or unknown");
    return BLOCK_AWAITING_FREE;
}

/* One piece of memory from the driver, while its blocks are read. */
struct segment {
    uint64_t address, next_address, page;
    uint64_t allocated, requested, free_bytes, free_pages;
    bool is_split;
};

/* In the old layout a block has no address, and its frames and requested size are in the first entry of `history`. */
static void read_block(struct reader *r, pickle_id record, struct device_history *device, struct segment *segment)
{
    struct reserve *reserve = &device->snapshot.reserve;
    struct live_block block = {.size = read_size(r, record, "size")};
    block.address = read_number_or(r, record, "address", segment->next_address);
    segment->next_address = block.address + block.size;
    enum block_state state = read_state(r, record);
    reserve->blocks[state]++;
    /* An inactive block may still show its last tenant's size and frames. */
    if (state == BLOCK_INACTIVE) {
        uint64_t page = segment->page, before_first = (page - (block.address - segment->address) % page) % page;
        segment->free_bytes += block.size;
        segment->free_pages += excess(block.size, before_first) / page * page;
        reserve->largest_free = max_u64(reserve->largest_free, block.size);
        return;
    }
    pickle_id history = pickle_item(r->pickle, pickle_get(r->pickle, record, "history"), 0);
    block.requested = read_size_or(r, record, "requested_size", read_size_or(r, history, "real_size", block.size));
    block.stack = stacks_add(r->stacks, pickle_get(r->pickle, history ? history : record, "frames"));
    vec_add(&device->blocks, block);
    *(state == BLOCK_ALLOCATED ? &segment->allocated : &reserve->awaiting_free) += block.size;
    segment->requested += block.requested;
    segment->is_split = true;
}

static void read_segment(struct reader *r, pickle_id record)
{
    const struct pickle *pickle = r->pickle;
    if (!begin_record(r, record, "a segment")) return;
    struct device_history *device = find_device(r, read_number_or(r, record, "device", 0));
    if (!device) return;
    struct reserve *reserve = &device->snapshot.reserve;
    reserve->segments++;
    reserve->reserved += read_size(r, record, "total_size");
    bool is_small = pickle_is(pickle, pickle_get(pickle, record, "segment_type"), "small");
    struct segment segment = {.page = is_small ? ALLOCATOR_SMALL_UNIT : ALLOCATOR_LARGE_UNIT};
    segment.next_address = segment.address = read_number(r, record, "address");
    pickle_id blocks = read_list(r, pickle_get(pickle, record, "blocks"), "blocks");
    for (size_t i = 0; i < pickle_length(pickle, blocks); i++) {
        if (!begin_record(r, pickle_item(pickle, blocks, i), "a block")) return;
        read_block(r, pickle_item(pickle, blocks, i), device, &segment);
    }
    reserve->allocated += read_size_or(r, record, "allocated_size", segment.allocated);
    reserve->requested += read_size_or(r, record, "requested_size", segment.requested);
    *(segment.is_split ? &reserve->free_in_split : &reserve->free_in_whole) += segment.free_bytes;

    bool is_expandable = pickle_int(pickle, pickle_get(pickle, record, "is_expandable"));
    reserve->is_expandable |= is_expandable;
    /* A private pool, such as a CUDA graph's, keeps its segments for as long as its owner lives. */
    pickle_id pool = pickle_get(pickle, record, "segment_pool_id");
    if (pickle_int(pickle, pickle_item(pickle, pool, 0)) || pickle_int(pickle, pickle_item(pickle, pool, 1))) return;
    /* An expandable segment gives back the pages that lie wholly inside a free block. */
    reserve->releasable += !segment.is_split ? segment.free_bytes : is_expandable ? segment.free_pages : 0;
}

static struct allocator_event read_event(struct reader *r, pickle_id record)
{
    pickle_id action = pickle_get(r->pickle, record, "action");
    struct allocator_event event = {0};
    while (event.action < ACTION_OTHER && !pickle_is(r->pickle, action, action_name(event.action))) event.action++;
    if (event.action == ACTION_OOM) {
        /* A request that failed can be of any size, and enters no sum. */
        event.bytes = min_u64(read_number(r, record, "size"), MAX_TOTAL_BYTES);
        event.device_free = read_size_or(r, record, "device_free", 0);
    } else if (event.action != ACTION_SNAPSHOT && event.action != ACTION_OTHER) {
        event.bytes = read_size(r, record, "size");
        event.address = read_number(r, record, "addr");
    }
    if (event.action == ACTION_ALLOC || event.action == ACTION_OOM) {
        event.stack = stacks_add(r->stacks, pickle_get(r->pickle, record, "frames"));
        event.site = r->layout->stacks.at[event.stack].site;
    }
    return event;
}

static void read_histories(struct reader *r, pickle_id histories)
{
    for (size_t index = 0; index < pickle_length(r->pickle, histories) && !r->result; index++) {
        pickle_id events = read_list(r, pickle_item(r->pickle, histories, index), "a device's history");
        struct device_history *device = find_device(r, index);
        for (size_t i = 0; device && i < pickle_length(r->pickle, events); i++) {
            if (!begin_record(r, pickle_item(r->pickle, events, i), "an event")) return;
            struct allocator_event event = read_event(r, pickle_item(r->pickle, events, i));
            device->snapshot.actions[event.action]++;
            vec_add(&device->snapshot.events, event);
        }
    }
}

/* Since record_pinned_host_memory=True. */
static void read_host_segments(struct reader *r, pickle_id segments)
{
    for (size_t i = 0; i < pickle_length(r->pickle, segments); i++) {
        pickle_id segment = pickle_item(r->pickle, segments, i);
        if (!begin_record(r, segment, "a host segment")) return;
        r->layout->pinned_bytes +=
            read_size_or(r, segment, pickle_get(r->pickle, segment, "size") ? "size" : "total_size", 0);
    }
}

int layout_read(struct layout *layout, const struct pickle *pickle, struct err *err)
{
    struct reader r = {layout, pickle, stacks_new(&layout->stacks, &layout->sites, pickle), .err = err};
    /* torch.cuda.memory_snapshot() gives the list of segments alone. */
    pickle_id root = pickle_root(pickle);
    pickle_id segments = pickle_kind(pickle, root) == PICKLE_LIST ? root : pickle_get(pickle, root, "segments");
    read_list(&r, segments, "segments");
    for (size_t i = 0; i < pickle_length(pickle, segments) && !r.result; i++)
        read_segment(&r, pickle_item(pickle, segments, i));
    pickle_id histories = pickle_get(pickle, root, "device_traces");
    if (histories) read_histories(&r, read_list(&r, histories, "device_traces"));
    pickle_id on_host = pickle_get(pickle, root, "host_segments");
    if (on_host) read_host_segments(&r, read_list(&r, on_host, "host_segments"));
    stacks_free(r.stacks);
    return r.result;
}

void layout_free(struct layout *layout)
{
    for (struct device_history *device = layout->devices; device < layout->devices + SNAPSHOT_MAX_DEVICES; device++) {
        vec_free(&device->blocks);
        vec_free(&device->snapshot.events);
        vec_free(&device->snapshot.lines);
    }
    vec_free(&layout->stacks);
    trace_free(&layout->sites);
}
