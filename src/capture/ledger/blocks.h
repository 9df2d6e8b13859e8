/* blocks.h: the tensor storages that are allocated now, by address, with the site, tick and phase that made each.
 *
 * Invariant: `blocks.live` is the sum of the table's sizes. Everything here needs the lock. */
#ifndef CAULK_BLOCKS_H
#define CAULK_BLOCKS_H

#include <stdbool.h>
#include <stdint.h>

enum pool { POOL_MALLOC, POOL_MAPPED, POOL_DEVICE, POOL_COUNT };

struct block {
    uint64_t bytes;
    uint64_t tick;
    uint32_t site;
    uint8_t phase, pool;
};

/* The extremes since the last tick. */
struct extremes {
    uint64_t low, peak, carried_at_peak;
};

extern struct blocks {
    uint64_t tick;
    uint64_t live, in_pool[POOL_COUNT];
    struct extremes extremes;
} blocks;

/* False if the address is already there, or memory ran out, which turns watching off. */
bool blocks_add(const void *address, uint64_t bytes, uint32_t site, unsigned phase, enum pool pool);
/* Ignores an address that predates the hooks or belongs to another pool. */
void blocks_remove(const void *address, enum pool pool);
bool blocks_find(const void *address, struct block *out);
void blocks_each(void (*visit)(const void *address, const struct block *block, void *context), void *context);
/* Begins the next tick, and returns the extremes of the one that ends. */
struct extremes blocks_tick(void);

#endif
