#include "capture/ledger/blocks.h"

#include "base/vec.h"
#include "capture/core/watch.h"

struct blocks blocks;
static struct map positions;    /* address -> position in `table` plus 1 */
static VEC(struct block) table; /* a free entry's `bytes` is the next free position plus 1 */
static uint64_t first_free;
static uint64_t born_this_tick, born_last_tick; /* and still live */

const struct block *blocks_add(const void *address, uint64_t bytes, uint32_t origin, unsigned device, enum pool pool)
{
    uint64_t *position =
        first_free || vec_reserve(&table, table.count + 1) ? map_ensure(&positions, (uintptr_t)address) : NULL;
    if (!position) watch_fail("out of memory for the ledger");
    if (!position || *position) return NULL;
    *position = first_free ? first_free : ++table.count;
    struct block *block = &table.at[*position - 1];
    if (first_free) first_free = block->bytes;
    *block = (struct block){bytes, blocks.tick, ++blocks.serial, 0, origin, (uint16_t)device, (uint8_t)pool, 0};

    blocks.live += bytes;
    blocks.in_pool[pool] += bytes;
    born_this_tick += bytes;
    if (blocks.live > blocks.extremes.peak) {
        blocks.extremes.peak = blocks.live;
        blocks.extremes.carried_at_peak = born_last_tick;
    }
    return block;
}

bool blocks_take(const void *address, enum pool pool, struct block *out)
{
    uint64_t position = map_get(&positions, (uintptr_t)address);
    if (!position || table.at[position - 1].pool != pool) return false;
    map_take(&positions, (uintptr_t)address, &position);
    struct block *block = &table.at[position - 1];
    blocks.live -= block->bytes;
    blocks.in_pool[pool] -= block->bytes;
    if (block->tick == blocks.tick) born_this_tick -= block->bytes;
    if (block->tick + 1 == blocks.tick) born_last_tick -= block->bytes;
    if (blocks.live < blocks.extremes.low) blocks.extremes.low = blocks.live;
    *out = *block;
    block->bytes = first_free;
    first_free = position;
    return true;
}

struct block *blocks_find(const void *address)
{
    uint64_t position = map_get(&positions, (uintptr_t)address);
    return position ? &table.at[position - 1] : NULL;
}

void blocks_each(void (*visit)(const void *address, const struct block *block, void *context), void *context)
{
    for (size_t i = 0; i < positions.cap; i++) {
        const struct map_slot *slot = &positions.slots[i];
        if (slot->key) visit((const void *)(uintptr_t)slot->key, &table.at[slot->value - 1], context);
    }
}

struct extremes blocks_tick(void)
{
    struct extremes ended = blocks.extremes;
    blocks.tick++;
    born_last_tick = born_this_tick;
    born_this_tick = 0;
    blocks.extremes = (struct extremes){blocks.live, blocks.live, born_last_tick};
    return ended;
}
