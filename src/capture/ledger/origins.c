#include "capture/ledger/origins.h"

#include "base/util.h"
#include "capture/core/tuning.h"

enum { MAX_ORIGINS = 50000, MAX_SHAPE_NUMBERS = 1 << 16, ANY_SIZE = 0 };

_Static_assert(MAX_ORIGINS <= UINT16_MAX, "a block has 16 bits for its origin");

void origins_free(struct origins *origins)
{
    vec_free(&origins->all);
    map_free(&origins->numbers);
    map_free(&origins->streaks);
    vec_free(&origins->shapes);
    map_free(&origins->shape_numbers);
}

static uint64_t key_of(const struct origin *origin, uint64_t more)
{
    uint64_t place = (uint64_t)origin->site << 24 | (uint64_t)origin->device << 8 | origin->phase;
    place += (uint64_t)origin->role << 2;
    return hash_mix(place * UINT64_C(0x9e3779b97f4a7c15) + (uintptr_t)origin->module, more);
}

static uint64_t streak_key(const struct origin *origin, const void *stack_top, uint64_t bytes)
{
    return key_of(origin, hash_mix(bytes, (uintptr_t)stack_top));
}

static void extend_streak(struct origins *origins, uint64_t key, uint32_t number)
{
    uint64_t streak = map_get(&origins->streaks, key);
    map_put(&origins->streaks, key, ((streak >> 32) + 1) << 32 | (!streak || (uint32_t)streak == number ? number : 0));
}

uint32_t origins_recall(const struct origins *origins, const struct origin *origin, struct likeness likeness)
{
    uint64_t key = streak_key(origin, likeness.stack_top, origins->is_early ? likeness.bytes : ANY_SIZE);
    uint64_t streak = map_get(&origins->streaks, key);
    return streak >> 32 >= (origins->is_early ? EARLY_STREAK : LATER_STREAK) ? (uint32_t)streak : 0;
}

bool origins_afford_operator(struct origins *origins)
{
    if (origins->is_early && ++origins->early_unwindings >= EARLY_UNWINDINGS) origins->is_early = false;
    return origins->is_early || (origins->later_unwindings < LATER_UNWINDINGS && ++origins->later_unwindings);
}

bool origins_afford_large(struct origins *origins, uint64_t bytes, uint64_t live)
{
    return bytes >= max_u64(LARGE_BLOCK, live / LARGE_BLOCK_PART) && origins->large_unwindings < LARGE_UNWINDINGS &&
           ++origins->large_unwindings;
}

uint32_t origins_add(struct origins *origins, const struct origin *origin, struct likeness likeness)
{
    uint64_t key = key_of(origin, origin->op);
    uint32_t number = (uint32_t)map_get(&origins->numbers, key);
    if (!number && origins->all.count < MAX_ORIGINS && vec_add(&origins->all, *origin))
        map_put(&origins->numbers, key, number = (uint32_t)origins->all.count);
    if (origins->is_early) extend_streak(origins, streak_key(origin, likeness.stack_top, likeness.bytes), number);
    if (origins->is_early || origins->later_unwindings < LATER_UNWINDINGS)
        extend_streak(origins, streak_key(origin, likeness.stack_top, ANY_SIZE), number);
    return number;
}

void origins_note_dimensions(struct origins *origins, uint32_t number, uint64_t bytes,
                             const struct dimensions *dimensions)
{
    if (!dimensions->rank) return;
    /* Batches of ever new lengths would fill any table. */
    if (origins->shape_numbers.count >= MAX_SHAPE_NUMBERS) {
        map_free(&origins->shape_numbers);
        origins->shapes.count = 0;
    }
    uint64_t *shape = map_ensure(&origins->shape_numbers, hash_mix(dimensions_hash(dimensions), dimensions->dtype));
    if (shape && !*shape && vec_add(&origins->shapes, *dimensions)) *shape = origins->shapes.count;
    if (shape) map_put(&origins->shape_numbers, hash_mix((uint64_t)number << 32, bytes), *shape);
}

struct dimensions origins_dimensions(const struct origins *origins, uint32_t number, uint64_t bytes)
{
    uint64_t shape = map_get(&origins->shape_numbers, hash_mix((uint64_t)number << 32, bytes));
    return shape ? origins->shapes.at[shape - 1] : (struct dimensions){0};
}

void origins_note_node(struct origins *origins, uint32_t site, uint64_t step)
{
    origins->sites_with_nodes[site % ORIGINS_SITE_BITS / 64] |= UINT64_C(1) << site % 64;
    origins->is_early = step <= EARLY_STEPS && origins->early_unwindings < EARLY_UNWINDINGS;
}

bool origins_site_has_nodes(const struct origins *origins, uint32_t site)
{
    return origins->sites_with_nodes[site % ORIGINS_SITE_BITS / 64] >> site % 64 & 1;
}
