#include "diagnose/beyond.h"

static bool is_among(const char *type, const char *const *names)
{
    for (; *names; names++)
        if (str_is(str_after_last(type, '.'), *names)) return true;
    return false;
}

/* How many things beneath the holder may each own a mapping, a descriptor or a thread. */
static uint64_t count_owners(const struct holder *holder, const char *const *types)
{
    if (holder->is_in_threads && is_among("Thread", types)) return retention_group(holder->r, holder->vertex)->count;
    if (holders_is_thread_local(holder) && is_among("Thread", types)) return holder->trend.gains;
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
    vec_each (holder, holders) {
        uint64_t count = trend_goes_on(holder->trend) ? count_owners(holder, types) : 0;
        if (count < least) continue;
        least = count + 1;
        best = holder;
    }
    return best;
}

static double slope_since(const struct evidence *e, enum total total, double onset)
{
    return series_floor_slope(e->arena, series_from(e->totals[total], onset));
}

static struct trend rise_in(const struct evidence *e, enum total total, double least_stair)
{
    return trend_of_quiet_total(e->arena, evidence_total(e, total), least_stair);
}

/* Both must rise: address space that is never written costs nothing, and pages that are written for the first time
 * may be those of a buffer that was made long ago. */
static struct trend measure_mappings(const struct evidence *e)
{
    struct trend mapped = rise_in(e, TOTAL_MAPPED, NOTABLE_BYTES);
    if (!trend_grows(mapped)) return (struct trend){0};
    double in_use = fmax(0, slope_since(e, TOTAL_IN_USE, mapped.onset));
    double written = slope_since(e, TOTAL_OWN, mapped.onset) - in_use;
    if (written < mapped.rate / 2 && !trend_goes_on(evidence_trend(e, TOTAL_OWN, in_use))) return (struct trend){0};
    double share = fmin(1, written / mapped.rate);
    mapped.rate *= share;
    mapped.risen *= share;
    /* Python's arenas are mappings too, and have room to spare. */
    return REACHES(mapped.rate, FAIR_SHARE, in_use) ? mapped : (struct trend){0};
}

static bool counts(struct trend rise)
{
    return trend_grows(rise) && rise.rate >= LEAST_NATIVE_RATE && rise.risen >= LEAST_RISE_BYTES;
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
        struct trend rise = rise_in(e, totals[i], 2);
        bool are_shards = totals[i] != TOTAL_THREADS && shards < 0.5 && rise.rate < OVERDUE * shards;
        if (!trend_grows(rise) || rise.risen < HANDLES_IN_DOUBT || are_shards) continue;
        struct handles handles = {kinds[i].kind, rise.rate, to_u64(series_last(e->totals[totals[i]]).value),
                                  kinds[i].limit, to_u64(rise.risen)};
        if (!worst.risen || handles_steps_left(&handles) < handles_steps_left(&worst)) worst = handles;
    }
    return worst;
}

struct beyond beyond_measure(const struct evidence *e, struct holders *holders)
{
    static const char *const mappers[] = {"mmap", "SharedMemory", NULL}, *const threads[] = {"Thread", "Timer", NULL};
    static const char *const openers[] = {"mmap",           "FileIO", "BufferedReader", "BufferedWriter", "socket",
                                          "BufferedRandom", "Popen",  "TextIOWrapper",  "Connection",     NULL};
    static const enum message_kind places[] = {FINDING_PINNED, FINDING_MAPPED, FINDING_SHM_FILES};
    const struct trend rises[] = {rise_in(e, TOTAL_PINNED, NOTABLE_BYTES), measure_mappings(e),
                                  rise_in(e, TOTAL_SHM_FILES, NOTABLE_BYTES)};
    struct beyond beyond = {.handles = measure_handles(e)};
    /* They overlap, so only the fastest counts. */
    for (size_t place = 0; place < COUNT_OF(rises); place++) {
        if (!counts(rises[place]) || EXCEEDS(beyond.bytes.rate, MOST, rises[place].rate)) continue;
        beyond.bytes = rises[place];
        beyond.place = places[place];
    }

    struct holder *owner = beyond.place == FINDING_MAPPED ? find_owner(holders, mappers, LEAST_GAINS) : NULL;
    /* A census has already weighed the tensors that lie in a mapping, such as pinned ones. */
    double weighed = -slope_since(e, TOTAL_IN_USE, beyond.bytes.onset);
    vec_each (holder, holders)
        if (trend_goes_on(holder->trend)) weighed += holder->rate;
    beyond.bytes_have_owner = owner || 2 * weighed > beyond.bytes.rate;
    if (owner && 2 * weighed <= beyond.bytes.rate) {
        owner->rate += beyond.bytes.rate;
        owner->bytes += to_u64(beyond.bytes.rate * fmax(0, (double)owner->r->census->head.step - owner->trend.onset));
    }

    const struct handles *handles = &beyond.handles;
    owner = handles->risen ? find_owner(holders, handles->kind == HANDLE_THREADS ? threads : openers,
                                        1 + handles->risen / HANDLES_IN_DOUBT)
                           : NULL;
    if (owner) owner->handles = *handles;
    beyond.handles_have_owner = owner != NULL;
    /* Each thread's stack is a mapping. */
    if (owner && handles->kind == HANDLE_THREADS && beyond.place == FINDING_MAPPED && !beyond.bytes_have_owner) {
        owner->rate += beyond.bytes.rate;
        beyond.bytes_have_owner = true;
    }
    return beyond;
}
