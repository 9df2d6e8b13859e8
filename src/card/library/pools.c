/* How the driver lays blocks out in a pool is its secret. This pool has no holes, and grows in the driver's steps. */
#include "card/library/pools.h"

#include "base/util.h"
#include "card/library/blocks.h"
#include "card/library/errors.h"
#include "card/library/ledger.h"
#include "card/library/lock.h"
#include "card/library/machine.h"

#define POOL_STEP (32 * MIB)

enum { LAST_SWITCH = 3, THRESHOLD, RESERVED, MOST_RESERVED, USED, MOST_USED, ATTRIBUTES };

/* The switches are ints, and the other attributes have 64 bits. */
static struct pool {
    uint64_t of[ATTRIBUTES];
} pools[CARD_MOST];

static void trim(struct pool *pool, uint64_t kept)
{
    uint64_t reserved = pool->of[RESERVED];
    uint64_t spare = excess(reserved, round_up(max_u64(min_u64(kept, reserved), pool->of[USED]), POOL_STEP));
    if (spare) ledger_give_back(machine_slot((int)(pool - pools)), spare, LEDGER_ALLOCATED);
    pool->of[RESERVED] -= spare;
}

EXPORT int cudaMallocAsync(void **start, size_t size)
{
    *start = NULL;
    int device = machine_current(), status = machine_enter(device);
    if (status || !size) return runtime_status(status);
    void *block = blocks_map(size, BLOCK_POOLED, device);
    uint64_t *of = pools[device].of;
    tables_lock();
    uint64_t more = excess(round_up(of[USED] + size, POOL_STEP), of[RESERVED]);
    if (block && (!more || ledger_take(machine_slot(device), more, LEDGER_ALLOCATED))) {
        *start = block;
        of[USED] += size;
        of[RESERVED] += more;
        of[MOST_USED] = max_u64(of[MOST_USED], of[USED]);
        of[MOST_RESERVED] = max_u64(of[MOST_RESERVED], of[RESERVED]);
    } else {
        blocks_unmap(block, BLOCK_POOLED);
    }
    tables_unlock();
    return runtime_status(*start ? 0 : CUDA_OUT_OF_MEMORY);
}
ALSO(cudaMallocAsync, cuMemAllocAsync);

int pools_release(void *start)
{
    tables_lock();
    struct range block = blocks_find(start);
    bool is_there = blocks_unmap(start, BLOCK_POOLED);
    if (is_there) pools[block.device].of[USED] -= block.end - block.start;
    tables_unlock();
    return is_there ? 0 : CUDA_INVALID_VALUE;
}

void pools_settle(void)
{
    int count = machine_device_count();
    tables_lock();
    for (struct pool *pool = pools; pool < pools + count; pool++) trim(pool, pool->of[THRESHOLD]);
    tables_unlock();
}

EXPORT int cudaDeviceGetDefaultMemPool(struct pool **pool, int device)
{
    int status = machine_check(device);
    if (!status) *pool = &pools[device];
    return runtime_status(status);
}
ALSO(cudaDeviceGetDefaultMemPool, cudaDeviceGetMemPool);

EXPORT int cudaMemPoolTrimTo(struct pool *pool, size_t kept)
{
    tables_lock();
    trim(pool, kept);
    tables_unlock();
    return 0;
}

EXPORT int cudaMemPoolGetAttribute(const struct pool *pool, int attribute, void *value)
{
    if (attribute < 1 || attribute >= ATTRIBUTES) return runtime_status(CUDA_INVALID_VALUE);
    tables_lock();
    memcpy(value, &pool->of[attribute], attribute <= LAST_SWITCH ? sizeof(int) : sizeof(uint64_t));
    tables_unlock();
    return 0;
}

EXPORT int cudaMemPoolSetAttribute(struct pool *pool, int attribute, const void *value)
{
    if (attribute < 1 || attribute >= ATTRIBUTES || attribute == RESERVED || attribute == USED)
        return runtime_status(CUDA_INVALID_VALUE);
    tables_lock();
    if (attribute == MOST_RESERVED || attribute == MOST_USED)
        pool->of[attribute] = pool->of[attribute == MOST_USED ? USED : RESERVED];
    else
        memcpy(&pool->of[attribute], value, attribute <= LAST_SWITCH ? sizeof(int) : sizeof(uint64_t));
    tables_unlock();
    return 0;
}

/* What a captured graph allocates is counted in the pool. */
EXPORT int cudaDeviceGetGraphMemAttribute(SKIP2, uint64_t *bytes)
{
    *bytes = 0;
    return 0;
}

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, cudaMemPoolSetAccess, cudaDeviceSetGraphMemAttribute, cudaDeviceGraphMemTrim);
