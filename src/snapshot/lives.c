/* lives.c: joins the history and the final blocks, address by address, into allocations with a birth and a death.
 *
 * The history may begin late, end before the snapshot, or lack frees. Whatever it holds, no life dies before its
 * birth, so no level is negative. */
#include <stdlib.h>

#include "base/util.h"
#include "snapshot/analysis.h"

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
    return ORDER(((const struct snap_life *)left)->born, ((const struct snap_life *)right)->born);
}

static struct snap_life *add_life(struct snap_analysis *analysis, uint64_t bytes, uint32_t born, uint32_t stack)
{
    uint64_t rounded = (bytes + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    vec_add(&analysis->lives, (struct snap_life){bytes, rounded, born, SNAP_NEVER, stack, false});
    return vec_last(&analysis->lives);
}

/* Follows the mentions of one address, in order. */
static void follow_address(struct snap_analysis *analysis, const struct mention *mentions, size_t count)
{
    const struct snap_device *device = analysis->device;
    struct snap_life *tenant = NULL;
    for (size_t i = 0; i < count; i++) {
        size_t number = mentions[i].number;
        if (number < device->events.count) {
            const struct snap_event *event = &device->events.at[number];
            uint32_t moment = (uint32_t)number + 1;
            if (i == 0 && event->action != SNAP_ALLOC) tenant = add_life(analysis, event->size, 0, SNAP_BEFORE_HISTORY);
            if (tenant) tenant->died = moment;
            tenant = event->action == SNAP_ALLOC ? add_life(analysis, event->size, moment, event->stack) : NULL;
            continue;
        }
        const struct snap_block *block = &device->blocks.at[number - device->events.count];
        if (!tenant) {
            /* If the history saw this address freed, the block came after the history's end. */
            bool is_late = i > 0 && mentions[0].number < device->events.count;
            uint32_t stack = block->stack != SNAP_NO_STACK || is_late ? block->stack : SNAP_BEFORE_HISTORY;
            tenant = add_life(analysis, block->requested, is_late ? SNAP_NEVER : 0, stack);
        }
        if (tenant->stack == SNAP_NO_STACK) tenant->stack = block->stack;
        tenant->rounded = block->size;
        tenant->is_held = true;
        tenant = NULL;
    }
}

static void find_levels(struct snap_analysis *analysis)
{
    size_t moments = analysis->device->events.count + 1;
    (void)vec_reserve(&analysis->levels, moments);
    analysis->levels.count = moments;
    uint64_t *levels = analysis->levels.at;
    vec_each (life, &analysis->lives) {
        if (life->born != SNAP_NEVER) levels[life->born] += life->bytes;
        if (life->died != SNAP_NEVER) levels[life->died] -= life->bytes;
    }
    for (uint32_t moment = 1; moment < moments; moment++) {
        levels[moment] += levels[moment - 1];
        if (levels[moment] > levels[analysis->peak_moment]) analysis->peak_moment = moment;
    }
}

void snap_find_lives(struct snap_analysis *analysis)
{
    const struct snap_device *device = analysis->device;
    vec_each (event, &device->events) analysis->actions[event->action]++;
    /* Either kind of free can be left out of the history with skip_actions. */
    enum snap_action release = analysis->actions[SNAP_FREE_COMPLETED] ? SNAP_FREE_COMPLETED : SNAP_FREE_REQUESTED;

    VEC(struct mention) mentions = {0};
    for (size_t i = 0; i < device->events.count; i++)
        if (device->events.at[i].action == SNAP_ALLOC || device->events.at[i].action == release)
            vec_add(&mentions, (struct mention){device->events.at[i].address, i});
    for (size_t i = 0; i < device->blocks.count; i++)
        if (device->blocks.at[i].state != SNAP_INACTIVE)
            vec_add(&mentions, (struct mention){device->blocks.at[i].address, device->events.count + i});
    if (mentions.count) qsort(mentions.at, mentions.count, sizeof *mentions.at, by_address);
    for (size_t first = 0, end = 0; first < mentions.count; first = end) {
        while (end < mentions.count && mentions.at[end].address == mentions.at[first].address) end++;
        follow_address(analysis, mentions.at + first, end - first);
    }
    vec_free(&mentions);
    if (analysis->lives.count) qsort(analysis->lives.at, analysis->lives.count, sizeof *analysis->lives.at, by_birth);
    find_levels(analysis);
}
