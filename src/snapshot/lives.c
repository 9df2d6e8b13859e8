#include "snapshot/lives.h"

#include <stdlib.h>

#include "base/util.h"

enum { BLOCK_ALIGNMENT = 512 };

/* An event or a live block that names an address. Blocks are numbered after the events. */
struct mention {
    uint64_t address;
    size_t number;
};

static int by_address(const void *left, const void *right)
{
    const struct mention *a = left, *b = right;
    return a->address != b->address ? ORDER(a->address, b->address) : ORDER(a->number, b->number);
}

static int by_birth(const void *left, const void *right)
{
    return ORDER(((const struct life *)left)->born, ((const struct life *)right)->born);
}

static struct life *add_life(life_list *lives, uint64_t bytes, uint32_t born, uint32_t stack)
{
    uint64_t rounded = (bytes + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    vec_add(lives, (struct life){bytes, rounded, born, NEVER, stack, false});
    return vec_last(lives);
}

/* Follows the mentions of one address, in order. */
static void follow_address(life_list *lives, const struct device_history *device, const struct mention *mentions,
                           size_t count)
{
    size_t events = device->snapshot.events.count;
    struct life *tenant = NULL;
    for (size_t i = 0; i < count; i++) {
        size_t number = mentions[i].number;
        if (number < events) {
            const struct allocator_event *event = &device->snapshot.events.at[number];
            uint32_t moment = (uint32_t)number + 1;
            if (i == 0 && event->action != ACTION_ALLOC)
                tenant = add_life(lives, event->bytes, 0, STACK_BEFORE_HISTORY);
            if (tenant) tenant->died = moment;
            tenant = event->action == ACTION_ALLOC ? add_life(lives, event->bytes, moment, event->stack) : NULL;
            continue;
        }
        const struct live_block *block = &device->blocks.at[number - events];
        if (!tenant) {
            /* If the history saw this address freed, the block came after the history's end. */
            bool is_late = i > 0 && mentions[0].number < events;
            uint32_t stack = block->stack != STACK_NONE || is_late ? block->stack : STACK_BEFORE_HISTORY;
            tenant = add_life(lives, block->requested, is_late ? NEVER : 0, stack);
        }
        if (tenant->stack == STACK_NONE) tenant->stack = block->stack;
        tenant->rounded = block->size;
        tenant->is_held = true;
        tenant = NULL;
    }
}

static void add_up_in_use(struct snapshot *snapshot, const life_list *lives)
{
    struct allocator_event *events = snapshot->events.at;
    vec_each (life, lives) {
        if (life->born != NEVER) *(life->born ? &events[life->born - 1].in_use : &snapshot->start_bytes) += life->bytes;
        if (life->died != NEVER) events[life->died - 1].in_use -= life->bytes;
    }
    uint64_t in_use = snapshot->peak_bytes = snapshot->start_bytes;
    for (size_t i = 0; i < snapshot->events.count; i++) {
        in_use = events[i].in_use += in_use;
        if (in_use <= snapshot->peak_bytes) continue;
        snapshot->peak_bytes = in_use;
        snapshot->peak_event = i;
    }
}

/* The history may begin late, so the reserve is worked out backwards from the segments at its end. */
static void rewind_reserve(struct snapshot *snapshot)
{
    uint64_t reserved = snapshot->reserve.reserved;
    for (size_t i = snapshot->events.count; i-- > 0;) {
        struct allocator_event *event = &snapshot->events.at[i];
        event->reserved = reserved;
        if (event->action == ACTION_SEGMENT_FREE || event->action == ACTION_SEGMENT_UNMAP) reserved += event->bytes;
        if (event->action == ACTION_SEGMENT_ALLOC || event->action == ACTION_SEGMENT_MAP)
            reserved = excess(reserved, event->bytes);
    }
    snapshot->start_reserved = reserved;
}

life_list lives_find(struct device_history *device)
{
    struct snapshot *snapshot = &device->snapshot;
    /* Either kind of free can be left out of the history with skip_actions. */
    enum allocator_action release =
        snapshot->actions[ACTION_FREE_COMPLETED] ? ACTION_FREE_COMPLETED : ACTION_FREE_REQUESTED;
    /* Sorted, since a file could choose addresses that collide in a hash table. */
    VEC(struct mention) mentions = {0};
    for (size_t i = 0; i < snapshot->events.count; i++)
        if (snapshot->events.at[i].action == ACTION_ALLOC || snapshot->events.at[i].action == release)
            vec_add(&mentions, (struct mention){snapshot->events.at[i].address, i});
    for (size_t i = 0; i < device->blocks.count; i++)
        vec_add(&mentions, (struct mention){device->blocks.at[i].address, snapshot->events.count + i});
    if (mentions.count) qsort(mentions.at, mentions.count, sizeof *mentions.at, by_address);

    life_list lives = {0};
    for (size_t first = 0, end = 0; first < mentions.count; first = end) {
        while (end < mentions.count && mentions.at[end].address == mentions.at[first].address) end++;
        follow_address(&lives, device, mentions.at + first, end - first);
    }
    vec_free(&mentions);
    if (lives.count) qsort(lives.at, lives.count, sizeof *lives.at, by_birth);
    add_up_in_use(snapshot, &lives);
    rewind_reserve(snapshot);
    return lives;
}
