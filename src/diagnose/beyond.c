#include "diagnose/beyond.h"

#include <math.h>

#include "diagnose/floors.h"

enum { LEAST_BYTES = 400000 };

static bool is_among(const char *type, const char *const *names)
{
    for (; *names; names++)
        if (str_is(str_after_last(type, '.'), *names)) return true;
    return false;
}

/* How many things beneath the holder may each own a mapping, a descriptor or a thread. */
static uint64_t count_owners(const struct holder *holder, const char *const *types)
{
    uint64_t count = 0;
    for (uint32_t v = holder->vertex; v < holder->r->size; v++) {
        const struct rec_group *group = retention_group(holder->r, v);
        if (!retention_is_within(holder->r, v, holder->vertex)) continue;
        if (group->own.shared_bytes) count += group->own.storages;
        if (is_among(retention_type(holder->r, v), types)) count += group->count;
    }
    return count;
}

static struct holder *find_owner(struct holders *holders, const char *const *types, uint64_t least)
{
    struct holder *best = NULL;
    for (struct holder *holder = holders->at; holder < holders->at + holders->count; holder++) {
        uint64_t count =
            holder->shape == SHAPE_GROWING || holder->shape == SHAPE_SLOWING ? count_owners(holder, types) : 0;
        if (count < least) continue;
        least = count + 1;
        best = holder;
    }
    return best;
}

static double slope_since(const struct evidence *e, enum total total, double onset)
{
    return series_floor_slope(e->arena, series_from(floors_series(e, total), onset));
}

static struct rise rise_in(const struct evidence *e, enum total total, double least_stair)
{
    return rise_of_stairs(e->arena, series_from(floors_series(e, total), WARM_UP_STEPS), least_stair);
}

/* Both must rise: address space that is never written costs nothing, and pages that are written for the first time
 * may be those of a buffer that was made long ago. */
static struct rise measure_mappings(const struct evidence *e)
{
    struct rise mapped = rise_in(e, TOTAL_MAPPED, MB);
    if (!mapped.lasts) return (struct rise){0};
    double in_use = fmax(0, slope_since(e, TOTAL_IN_USE, mapped.onset));
    double written = slope_since(e, TOTAL_OWN, mapped.onset) - in_use;
    if (written < mapped.rate / 2 && !floors_rise(e, TOTAL_OWN, in_use).goes_on) return (struct rise){0};
    double share = fmin(1, written / mapped.rate);
    mapped.rate *= share;
    mapped.bytes *= share;
    /* caulk's own tables are mappings too, and grow with a leak of small blocks. */
    return mapped.rate >= in_use / 8 ? mapped : (struct rise){0};
}

static bool counts(struct rise rise)
{
    return rise.lasts && rise.rate >= LEAST_NATIVE_RATE && rise.bytes >= LEAST_BYTES;
}

static double last_of(const struct evidence *e, enum total total)
{
    struct series series = floors_series(e, total);
    return series.count ? series.at[series.count - 1].value : 0;
}

/* The kind that will run out first. */
static struct handles measure_handles(const struct evidence *e)
{
    uint64_t descriptor_limit = 0, mapping_limit = 0;
    vec_each (sample, &e->trace->samples) {
        if (sample->descriptor_limit) descriptor_limit = sample->descriptor_limit;
        if (sample->mapping_limit) mapping_limit = sample->mapping_limit;
    }
    const struct handles kinds[] = {
        {HANDLE_THREADS}, {HANDLE_DESCRIPTORS, .limit = descriptor_limit}, {HANDLE_MAPPINGS, .limit = mapping_limit}};
    static const enum total totals[] = {TOTAL_THREADS, TOTAL_DESCRIPTORS, TOTAL_MAPPINGS};
    /* A data set's shards are mapped as they are reached, with a descriptor each, and they are only so many. */
    double shards = rise_in(e, TOTAL_READ_ONLY_FILES, 1).rate;
    struct handles worst = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct rise rise = rise_in(e, totals[i], 2);
        bool are_shards = totals[i] != TOTAL_THREADS && shards < 0.5 && rise.rate < 1.5 * shards;
        if (!rise.lasts || rise.bytes < HANDLES_IN_DOUBT || are_shards) continue;
        struct handles handles = {kinds[i].kind, rise.rate, to_u64(last_of(e, totals[i])), kinds[i].limit,
                                  to_u64(rise.bytes)};
        if (!worst.risen || handles_steps_left(&handles) < handles_steps_left(&worst)) worst = handles;
    }
    return worst;
}

struct beyond beyond_measure(const struct evidence *e, struct holders *holders)
{
    static const char *const mappers[] = {"mmap", "SharedMemory", NULL}, *const threads[] = {"Thread", "Timer", NULL};
    static const char *const openers[] = {"mmap",           "FileIO", "BufferedReader", "BufferedWriter", "socket",
                                          "BufferedRandom", "Popen",  "TextIOWrapper",  "Connection",     NULL};
    const struct rise rises[] = {[BEYOND_PINNED] = rise_in(e, TOTAL_PINNED, MB),
                                 [BEYOND_MAPPED] = measure_mappings(e),
                                 [BEYOND_IN_FILES] = rise_in(e, TOTAL_SHM_FILES, MB)};
    struct beyond beyond = {.handles = measure_handles(e)};
    /* They overlap, so only the fastest counts. */
    for (enum beyond_place place = 0; place < COUNT_OF(rises); place++) {
        if (!counts(rises[place]) || rises[place].rate < 1.25 * beyond.bytes.rate) continue;
        beyond.bytes = rises[place];
        beyond.place = place;
    }

    struct holder *owner =
        beyond.bytes.rate > 0 && beyond.place == BEYOND_MAPPED ? find_owner(holders, mappers, 3) : NULL;
    /* A census has already weighed the tensors that lie in a mapping, such as pinned ones. */
    double weighed = -slope_since(e, TOTAL_IN_USE, beyond.bytes.onset);
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++)
        if (holder->shape == SHAPE_GROWING || holder->shape == SHAPE_SLOWING) weighed += holder->rate;
    beyond.bytes_have_owner = owner || 2 * weighed > beyond.bytes.rate;
    if (owner && 2 * weighed <= beyond.bytes.rate) {
        owner->rate += beyond.bytes.rate;
        owner->bytes +=
            to_u64(beyond.bytes.rate * fmax(0, (double)owner->r->census->head.step - owner->course.climb_start));
    }

    const struct handles *handles = &beyond.handles;
    owner = handles->risen
                ? find_owner(holders, handles->kind == HANDLE_THREADS ? threads : openers, 1 + handles->risen / 8)
                : NULL;
    if (owner) owner->handles = *handles;
    beyond.handles_have_owner = owner != NULL;
    return beyond;
}
