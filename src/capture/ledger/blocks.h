/* blocks.h: the tensor storages that are allocated now, by address, with the origin and tick of each.
 *
 * Invariant: `blocks.live` is the sum of the table's sizes. Everything here needs the lock. */
#ifndef CAULK_BLOCKS_H
#define CAULK_BLOCKS_H

#include <stdbool.h>
#include <stdint.h>

enum pool { POOL_MALLOC, POOL_MAPPED, POOL_DEVICE, POOL_COUNT };

struct block {
    const void *address; /* NULL once it is freed */
    uint64_t bytes;
    uint64_t serial;         /* blocks are numbered from 1 as they are made */
    uint64_t holder;         /* the key of the group in which a census last found it */
    uint32_t low_tick, next; /* the table's own */
    uint16_t origin, device;
    uint8_t pool, role; /* role: what that census found it to be */
    uint8_t census;     /* the number of that census, or 0 if it is long past */
    bool died_before_backward;
};

/* The extremes since the last tick. */
struct extremes {
    uint64_t low, peak, carried_at_peak;
};

extern struct blocks {
    uint64_t tick, serial;
    uint64_t count, live, in_pool[POOL_COUNT];
    struct extremes extremes;
    uint8_t census; /* the number of the latest, which is never 0 */
} blocks;

/* NULL if the address is already there, or memory ran out, which turns watching off. */
const struct block *blocks_add(const void *address, uint64_t bytes, uint32_t origin, unsigned device, enum pool pool);
/* Removes the block, which must then go to blocks_dispose. NULL for an address that predates the hooks or belongs to
 * another pool. */
struct block *blocks_take(const void *address, enum pool pool);
/* One that is remembered keeps its entry until blocks_forget_freed. */
void blocks_dispose(struct block *block, bool is_remembered);
void blocks_forget_freed(void);
/* Takes and disposes of it. */
void blocks_drop(const void *address, enum pool pool);
/* Whether the table is too large to stay in the nearest cache. */
bool blocks_are_many(void);
/* Says that the address will soon be looked up. Any value will do. */
void blocks_prefetch(const void *address);
/* Valid while the lock is held. */
struct block *blocks_find(const void *address);
void blocks_each(void (*visit)(const struct block *block, void *context), void *context);
void blocks_each_remembered(void (*visit)(const struct block *block, void *context), void *context);

/* After this, no block has been met by the latest census. */
void blocks_begin_census(void);

/* The tick in which the block was made. */
static inline uint64_t blocks_tick_of(const struct block *block)
{
    return blocks.tick - (uint32_t)((uint32_t)blocks.tick - block->low_tick);
}

/* Begins the next tick, and returns the extremes of the one that ends. */
struct extremes blocks_tick(void);

#endif
