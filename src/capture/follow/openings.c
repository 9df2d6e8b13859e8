#include "capture/follow/openings.h"

#include <errno.h>
#include <fcntl.h>

#include "base/proc.h"
#include "base/util.h"
#include "capture/core/tuning.h"
#include "capture/system/totals.h"

enum { MOST_BLAMED = 64 };

struct listing {
    const struct openings *openings;
    uint32_t site; /* of those that are new */
    struct map open;
};

static void list_number(uint64_t number, void *context)
{
    struct listing *listing = context;
    const uint64_t *known = map_find(&listing->openings->open, number + 1);
    map_put(&listing->open, number + 1, known ? *known : listing->site);
}

static void list_name(const char *name, void *listing)
{
    list_number(strtoull(name, NULL, 10), listing);
}

static void list_mapping(const struct proc_mapped_file *file, void *listing)
{
    list_number(file->address, listing);
}

static int lowest_free_descriptor(void)
{
    int descriptor = open("/", O_PATH | O_CLOEXEC);
    if (descriptor >= 0) close(descriptor);
    return descriptor;
}

/* What was given back is the latest block of that size, or else as many of the latest as it takes. */
static void close_blocks(struct map *open, uint64_t mb)
{
    uint64_t number = open->count, block;
    while (number && map_get(open, number) >> 32 != mb) number--;
    for (; number && number < open->count; number++) map_put(open, number, map_get(open, number + 1));
    while (mb && open->count && map_take(open, open->count, &block)) mb = number ? 0 : excess(mb, block >> 32);
}

static void list_device_blocks(struct openings *openings, uint32_t site)
{
    uint64_t before = openings->device_bytes, now = openings->device_bytes = devices_outside(openings->devices);
    if (now >= before + MB) map_put(&openings->open, openings->open.count + 1, (now - before) / MB << 32 | site);
    if (now < before) close_blocks(&openings->open, (before - now) / MB);
}

static void list_open(struct openings *openings, uint32_t site)
{
    if (openings->kind == HANDLE_DEVICE_MEMORY) {
        list_device_blocks(openings, site);
        return;
    }
    struct listing listing = {openings, site};
    if (openings->kind == HANDLE_MAPPINGS)
        proc_each_mapped_file(0, list_mapping, &listing);
    else
        proc_each_name(openings->kind == HANDLE_THREADS ? "/proc/self/task" : "/proc/self/fd", list_name, &listing);
    /* The listing has shown its own. */
    if (openings->kind == HANDLE_DESCRIPTORS)
        map_take(&listing.open, (uint64_t)lowest_free_descriptor() + 1, &(uint64_t){0});
    map_free(&openings->open);
    openings->open = listing.open;
}

static bool has_kept_rising(struct handle_climb *climb, uint64_t step, uint64_t count)
{
    if (!climb->count || count <= climb->count || step <= climb->step) {
        *climb = (struct handle_climb){step, count, count, .tries = climb->tries};
        return false;
    }
    climb->rises += count > climb->highest;
    climb->highest = max_u64(climb->highest, count);
    return climb->rises >= HANDLE_RISES && count - climb->count >= (uint64_t)SOUGHT_HANDLES << 2 * climb->tries;
}

void openings_note_sample(struct openings *openings, const struct rec_sample *sample, uint64_t outside)
{
    const uint64_t counts[] = {[HANDLE_DESCRIPTORS] = sample->descriptors,
                               [HANDLE_MAPPINGS] = sample->mappings,
                               [HANDLE_THREADS] = sample->threads,
                               [HANDLE_DEVICE_MEMORY] = outside / MB};
    for (size_t kind = 0; kind < COUNT_OF(counts) && !openings->length; kind++) {
        struct handle_climb *climb = &openings->climbs[kind];
        if (!counts[kind] || !has_kept_rising(climb, sample->step, counts[kind])) continue;
        uint64_t steps_for_one = (sample->step - climb->step) / (counts[kind] - climb->count) + 1;
        climb->tries++;
        openings->kind = (enum handle_kind)kind;
        openings->length = max_u64(HANDLE_STEPS, 6 * steps_for_one);
        openings->patience = sample->step - climb->step;
        openings->steps = openings->virtual_bytes = openings->device_bytes = 0;
        list_open(openings, 0);
    }
}

bool openings_want_lines(const struct openings *openings)
{
    return 2 * openings->steps < openings->length && openings->spent_us < HANDLE_LISTINGS_US;
}

void openings_look(struct openings *openings, uint32_t site)
{
    if (!openings_want_lines(openings)) return;
    int saved_errno = errno;
    uint64_t start_us = thread_time_us();
    struct rec_sample sizes = {0};
    if (openings->kind == HANDLE_MAPPINGS) totals_read_sizes(&sizes);
    if (!sizes.virtual_bytes || sizes.virtual_bytes != openings->virtual_bytes) list_open(openings, site);
    openings->virtual_bytes = sizes.virtual_bytes;
    openings->spent_us += thread_time_us() - start_us;
    errno = saved_errno;
}

static bool has_culprit(const struct map *open)
{
    for (size_t i = 0; i < open->cap; i++)
        if (open->slots[i].key && (uint32_t)open->slots[i].value) return true;
    return false;
}

void openings_step(struct openings *openings, uint64_t steps, struct writer *writer)
{
    /* They may come many at a time, and seldom. */
    if (openings->patience && openings_want_lines(openings) && !has_culprit(&openings->open)) {
        openings->patience = excess(openings->patience, steps);
        return;
    }
    if (!openings->length || (openings->steps += steps) < openings->length) return;
    list_open(openings, 0);
    const struct map *open = &openings->open;
    for (size_t i = 0, blamed = 0; i < open->cap && blamed < MOST_BLAMED; i++) {
        uint32_t site = open->slots[i].key ? (uint32_t)open->slots[i].value : 0;
        if (site) writer_blame(writer, &(struct rec_blame){rec_handles_key(openings->kind), site});
        blamed += site != 0;
    }
    openings_free(openings);
}

void openings_free(struct openings *openings)
{
    map_free(&openings->open);
    openings->length = 0;
}
