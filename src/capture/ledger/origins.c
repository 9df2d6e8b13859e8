#include "capture/ledger/origins.h"

#include "base/map.h"
#include "base/util.h"
#include "base/vec.h"

enum { MAX_ORIGINS = 50000, MAX_RECALLED = 1 << 16, SITE_BITS = 1 << 18, THOROUGH_STACKS = 3000, OTHER_STACKS = 1500 };
enum { THOROUGH_STREAK = 16, LATER_STREAK = 2, ANY_SIZE = 0 };

_Static_assert(MAX_ORIGINS <= UINT16_MAX, "blocks and journal entries have 16 bits for an origin");

static VEC(struct origin) origins;
static struct origin none;
static struct map numbers, recalled;
static struct map streaks; /* how often an operator was asked for, above the number that always came, or 0 */
static uint64_t sites_with_nodes[SITE_BITS / 64];
static unsigned thorough_stacks, other_stacks;
static bool is_thorough;

static uint64_t key_of(const struct origin *origin, uint64_t more)
{
    uint64_t place = (uint64_t)origin->site << 24 | (uint64_t)origin->device << 8 | origin->phase;
    return hash_mix(place * UINT64_C(0x9e3779b97f4a7c15) + (uintptr_t)origin->module, more);
}

static uint64_t streak_key(const struct origin *origin, const void *stack_top, uint64_t bytes)
{
    return key_of(origin, hash_mix(bytes, (uintptr_t)stack_top));
}

/* 0 unless the same number has always come, and at least this often. */
static uint32_t streak_number(uint64_t key, uint64_t length)
{
    uint64_t streak = map_get(&streaks, key);
    return streak >> 32 >= length ? (uint32_t)streak : 0;
}

static void extend_streak(uint64_t key, uint32_t number)
{
    uint64_t streak = map_get(&streaks, key);
    map_put(&streaks, key, ((streak >> 32) + 1) << 32 | (!streak || (uint32_t)streak == number ? number : 0));
}

uint32_t origins_recall(const struct origin *origin, struct likeness likeness)
{
    if (is_thorough) return streak_number(streak_key(origin, likeness.stack_top, likeness.bytes), THOROUGH_STREAK);
    uint32_t number = (uint32_t)map_get(&recalled, key_of(origin, likeness.bytes));
    return number ? number : streak_number(streak_key(origin, likeness.stack_top, ANY_SIZE), LATER_STREAK);
}

bool origins_afford_operator(void)
{
    if (is_thorough && ++thorough_stacks >= THOROUGH_STACKS) is_thorough = false;
    if (is_thorough) return true;
    return other_stacks < OTHER_STACKS && ++other_stacks;
}

uint32_t origins_add(const struct origin *origin, struct likeness likeness)
{
    uint64_t key = key_of(origin, origin->op), number = map_get(&numbers, key);
    if (!number && origins.count < MAX_ORIGINS && vec_add(&origins, *origin))
        map_put(&numbers, key, number = origins.count);
    if (recalled.count >= MAX_RECALLED) map_free(&recalled);
    map_put(&recalled, key_of(origin, likeness.bytes), number);
    if (!is_thorough && other_stacks == OTHER_STACKS) return (uint32_t)number;
    if (is_thorough) extend_streak(streak_key(origin, likeness.stack_top, likeness.bytes), (uint32_t)number);
    extend_streak(streak_key(origin, likeness.stack_top, ANY_SIZE), (uint32_t)number);
    return (uint32_t)number;
}

struct origin *origins_get(uint32_t number)
{
    return number ? &origins.at[number - 1] : &none;
}

uint32_t origins_count(void)
{
    return (uint32_t)origins.count;
}

void origins_set_thorough(bool on)
{
    is_thorough = on && thorough_stacks < THOROUGH_STACKS;
}

bool origins_is_thorough(void)
{
    return is_thorough;
}

void origins_note_node(uint32_t site)
{
    sites_with_nodes[site % SITE_BITS / 64] |= UINT64_C(1) << site % 64;
}

bool origins_site_has_nodes(uint32_t site)
{
    return sites_with_nodes[site % SITE_BITS / 64] >> site % 64 & 1;
}
