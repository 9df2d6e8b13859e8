/* reserve.c: the memory that the allocator has from the driver, how its free part lies, and why a request failed. */
#include "base/util.h"
#include "snapshot/analysis.h"

#define MIB (UINT64_C(1) << 20)
/* The allocator's two units: of segments for small and medium requests, and of pages in expandable segments. */
#define SMALL_UNIT (2 * MIB)
#define LARGE_UNIT (20 * MIB)
/* Less than this is the ordinary slack of a few segments. */
#define LEAST_FINDING (32 * MB)

static uint64_t round_up(uint64_t bytes, uint64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* An expandable segment gives back the pages that lie wholly inside a free block. */
static uint64_t whole_pages(const struct snap_segment *segment, const struct snap_block *block)
{
    uint64_t page = segment->is_small ? SMALL_UNIT : LARGE_UNIT;
    uint64_t before_first = (page - (block->address - segment->address) % page) % page;
    return excess(block->size, before_first) / page * page;
}

static void add_segment(struct snap_reserve *reserve, const struct snap_device *device,
                        const struct snap_segment *segment)
{
    uint64_t free_bytes = 0, free_pages = 0;
    bool is_split = false;
    for (size_t i = 0; i < segment->block_count; i++) {
        const struct snap_block *block = &device->blocks.at[segment->first_block + i];
        reserve->blocks[block->state]++;
        if (block->state == SNAP_AWAITING_FREE) reserve->awaiting_free += block->size;
        if (block->state != SNAP_INACTIVE) {
            is_split = true;
            continue;
        }
        free_bytes += block->size;
        free_pages += whole_pages(segment, block);
        reserve->largest_free = max_u64(reserve->largest_free, block->size);
    }
    *(is_split ? &reserve->free_in_split : &reserve->free_in_whole) += free_bytes;
    /* A private pool, such as a CUDA graph's, keeps its segments for as long as its owner lives. */
    if (!segment->is_private) reserve->releasable += !is_split ? free_bytes : segment->is_expandable ? free_pages : 0;
    reserve->segments++;
    reserve->reserved += segment->size;
    reserve->allocated += segment->allocated;
    reserve->requested += segment->requested;
    reserve->is_expandable |= segment->is_expandable;
}

void snap_find_reserve(struct snap_analysis *analysis)
{
    vec_each (segment, &analysis->device->segments) add_segment(&analysis->reserve, analysis->device, segment);
}

/* What the allocator asks the driver for when no free block fits. */
static uint64_t segment_size_for(uint64_t request)
{
    return request <= MIB ? SMALL_UNIT : request < 10 * MIB ? LARGE_UNIT : round_up(request, SMALL_UNIT);
}

/* The snapshot is often taken after the stack has unwound, so the state at the failure is worked out backwards. */
static void rewind_to_oom(struct snap_analysis *analysis)
{
    struct snap_oom *oom = &analysis->oom;
    uint64_t gained = 0, returned = 0, allocated = 0;
    for (size_t i = oom->moment; i < analysis->device->events.count; i++) {
        const struct snap_event *event = &analysis->device->events.at[i];
        gained += snap_bytes_reserved(event);
        returned += snap_bytes_returned(event);
        oom->is_survived |= event->action == SNAP_ALLOC;
    }
    vec_each (life, &analysis->lives)
        if (snap_is_alive(life, oom->moment)) allocated += life->rounded;
    oom->in_use = analysis->levels.at[oom->moment];
    oom->reserved = excess(analysis->reserve.reserved + returned, gained);
    oom->cached = excess(oom->reserved, allocated);
}

void snap_find_oom(struct snap_analysis *analysis, const struct snap_model *model)
{
    struct snap_oom *oom = &analysis->oom;
    oom->count = analysis->actions[SNAP_OOM];
    if (!oom->count) return;
    const struct snap_event *event = vec_last(&analysis->device->events);
    while (event->action != SNAP_OOM) event--;
    oom->moment = (uint32_t)(event - analysis->device->events.at) + 1;
    oom->site = model->stacks.at[event->stack].site;
    oom->request = event->size;
    oom->device_free = event->address;
    rewind_to_oom(analysis);
    /* Some free memory always lies in pieces. Where that is under a twentieth, the device is simply full. */
    bool has_many_pieces = oom->cached >= oom->reserved / 20;
    /* The driver cannot hand out its last few megabytes, so only a clear surplus points to a limit. */
    if (oom->device_free >= segment_size_for(oom->request) + LARGE_UNIT)
        oom->reason = SNAP_OOM_LIMITED;
    else if (has_many_pieces && oom->cached + excess(oom->device_free, LARGE_UNIT) >= oom->request)
        oom->reason = SNAP_OOM_FRAGMENTED;
    else
        oom->reason = SNAP_OOM_FULL;
}

uint64_t snap_fragmented_bytes(const struct snap_analysis *analysis)
{
    if (analysis->oom.count && analysis->oom.reason == SNAP_OOM_FRAGMENTED) return analysis->oom.cached;
    /* Holes that the peak fills are not wasted, and neither are pages that can be unmapped and used elsewhere. */
    const struct snap_reserve *reserve = &analysis->reserve;
    uint64_t stranded = min_u64(reserve->free_in_split, excess(reserve->reserved, snap_peak(analysis)));
    return !reserve->is_expandable && stranded >= max_u64(LEAST_FINDING, reserve->reserved / 4) ? stranded : 0;
}

uint64_t snap_noteworthy_reserve(const struct snap_analysis *analysis)
{
    uint64_t cached = analysis->reserve.free_in_whole + analysis->reserve.free_in_split;
    if (analysis->oom.count || snap_fragmented_bytes(analysis)) return 0;
    return cached >= max_u64(LEAST_FINDING, analysis->reserve.reserved / 4) ? cached : 0;
}
