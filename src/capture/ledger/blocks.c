#include "capture/ledger/blocks.h"

#include "base/util.h"
#include "base/vec.h"
#include "capture/core/watch.h"

/* A chain is a branch that the processor cannot foresee, so while the table is small, most buckets are empty. */
enum { FIRST_BUCKETS = 1024, SMALL_TABLE = 1 << 16, SPARSENESS = 4, CACHED_BUCKETS = 1 << 14 };

/* A chained hash table. Entry 0 is never used, and ends the chains; a free entry has no address. */
struct blocks blocks;
static VEC(struct block) table;
static uint32_t *buckets, first_free, first_remembered, last_remembered;
static unsigned hash_shift;
static size_t bucket_count;                     /* a power of two, and at least the table's count */
static uint64_t born_this_tick, born_last_tick; /* and still live */

static uint32_t *bucket_of(const void *address)
{
    return &buckets[(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> hash_shift];
}

/* The link that leads to the block, or else the 0 that ends its chain. */
static uint32_t *link_to(const void *address)
{
    uint32_t *link = bucket_of(address);
    while (*link && table.at[*link].address != address) link = &table.at[*link].next;
    return link;
}

static bool grow_buckets(void)
{
    size_t count = bucket_count ? 2 * bucket_count : FIRST_BUCKETS;
    uint32_t *grown = count <= UINT32_MAX ? mem_grow(NULL, 0, count * sizeof *grown) : NULL;
    if (!grown) return false;
    mem_release(buckets, bucket_count * sizeof *buckets);
    buckets = grown;
    bucket_count = count;
    hash_shift = (unsigned)__builtin_clzll(count - 1);
    for (uint32_t i = 1; i < table.count; i++) {
        if (!table.at[i].address) continue;
        uint32_t *bucket = bucket_of(table.at[i].address);
        table.at[i].next = *bucket;
        *bucket = i;
    }
    return true;
}

static __attribute__((cold, noinline)) bool add_free_entry(void)
{
    size_t wanted = max_u64(table.count, min_u64(SPARSENESS * table.count, SMALL_TABLE));
    if ((wanted < bucket_count || grow_buckets()) && vec_reserve(&table, table.count + 2)) {
        table.count += table.count ? 1 : 2;
        first_free = (uint32_t)table.count - 1;
    } else {
        watch_fail("out of memory for the ledger");
    }
    return first_free != 0;
}

const struct block *blocks_add(const void *address, uint64_t bytes, uint32_t origin, unsigned device, enum pool pool)
{
    if (!first_free && !add_free_entry()) return NULL;
    uint32_t *link = link_to(address);
    if (*link) return NULL;
    struct block *block = &table.at[ *link = first_free];
    first_free = block->next;
    *block = (struct block){.address = address,
                            .bytes = bytes,
                            .serial = ++blocks.serial,
                            .low_tick = (uint32_t)blocks.tick,
                            .origin = (uint16_t)origin,
                            .device = (uint16_t)device,
                            .pool = (uint8_t)pool};

    blocks.count++;
    blocks.live += bytes;
    blocks.in_pool[pool] += bytes;
    born_this_tick += bytes;
    if (blocks.live > blocks.extremes.peak) {
        blocks.extremes.peak = blocks.live;
        blocks.extremes.carried_at_peak = born_last_tick;
    }
    return block;
}

struct block *blocks_take(const void *address, enum pool pool)
{
    uint32_t *link = table.count ? link_to(address) : NULL, position = link ? *link : 0;
    if (!position || table.at[position].pool != pool) return NULL;
    struct block *block = &table.at[position];
    *link = block->next;
    block->address = NULL;

    uint64_t age = blocks.tick - blocks_tick_of(block);
    blocks.count--;
    blocks.live -= block->bytes;
    blocks.in_pool[pool] -= block->bytes;
    born_this_tick -= age == 0 ? block->bytes : 0;
    born_last_tick -= age == 1 ? block->bytes : 0;
    blocks.extremes.low = min_u64(blocks.extremes.low, blocks.live);
    return block;
}

void blocks_dispose(struct block *block, bool is_remembered)
{
    uint32_t position = (uint32_t)(block - table.at), *first = is_remembered ? &first_remembered : &first_free;
    if (is_remembered && !first_remembered) last_remembered = position;
    block->next = *first;
    *first = position;
}

void blocks_forget_freed(void)
{
    if (!first_remembered) return;
    table.at[last_remembered].next = first_free;
    first_free = first_remembered;
    first_remembered = 0;
}

void blocks_drop(const void *address, enum pool pool)
{
    struct block *block = blocks_take(address, pool);
    if (block) blocks_dispose(block, false);
}

bool blocks_are_many(void)
{
    return bucket_count > CACHED_BUCKETS;
}

void blocks_prefetch(const void *address)
{
    if (buckets) __builtin_prefetch(bucket_of(address));
}

struct block *blocks_find(const void *address)
{
    uint32_t position = table.count ? *link_to(address) : 0;
    return position ? &table.at[position] : NULL;
}

void blocks_each(void (*visit)(const struct block *block, void *context), void *context)
{
    vec_each (block, &table)
        if (block->address) visit(block, context);
}

void blocks_each_remembered(void (*visit)(const struct block *block, void *context), void *context)
{
    for (uint32_t at = first_remembered; at; at = table.at[at].next) visit(&table.at[at], context);
}

void blocks_begin_census(void)
{
    if (++blocks.census) return;
    vec_each (block, &table) block->census = 0;
    blocks.census = 1;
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
