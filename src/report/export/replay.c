#include "report/export/replay.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/util.h"
#include "report/export/facts.h"

/* Of the addresses. Far from 0, which readers take for no address. */
#define FIRST_ADDRESS (UINT64_C(1) << 32)
enum { ALIGNMENT = 512 };

struct account {
    const struct replay_origin *origin;
    struct replay_block *newest;
    uint64_t live, wanted; /* bytes at the last moment, and at the coming one */
};

/* One lane while it is built. */
struct builder {
    struct replay *replay;
    const struct trace *trace;
    struct replay_lane lane;
    VEC(struct account) accounts;
    struct map by_origin;    /* 1 + an index into accounts */
    uint64_t accounted;      /* the sum of `wanted` */
    struct replay_event now; /* the time and name of the moment */
};

static const char *category_name(uint64_t category)
{
    static const char *const names[CATEGORY_COUNT] = {
        [CATEGORY_PARAMETERS] = "parameters",
        [CATEGORY_GRADIENTS] = "gradients",
        [CATEGORY_STATE] = "optimizer state",
        [CATEGORY_ACTIVATIONS] = "activations",
        [CATEGORY_REMAINS] = "remains of earlier steps",
        [CATEGORY_INPUTS] = "inputs",
        [CATEGORY_TEMPORARIES] = "temporaries",
        [CATEGORY_UNOWNED] = "workspaces",
    };
    return category < CATEGORY_COUNT && names[category] ? names[category] : REPLAY_UNKNOWN;
}

/* All that a census's row knows of a category. */
static const char *phase_name(uint64_t phase)
{
    static const char *const names[PHASE_COUNT] = {"made in forward", "made in backward", "made by the optimizer"};
    return phase < PHASE_COUNT ? names[phase] : REPLAY_UNKNOWN;
}

static struct replay_frame copy_frame(struct builder *b, uint64_t file, uint64_t function, uint64_t line)
{
    return (struct replay_frame){arena_printf(&b->replay->arena, "%s", trace_string(b->trace, file)),
                                 arena_printf(&b->replay->arena, "%s", trace_string(b->trace, function)), line};
}

static void want(struct builder *b, uint64_t site_number, const char *category, uint64_t bytes)
{
    uint64_t *index = map_ensure(&b->by_origin, hash_mix(hash_string(category), site_number));
    if (!*index) {
        const struct rec_site *site = trace_site(b->trace, site_number);
        struct replay_origin *origin = arena_alloc(&b->replay->arena, 1, sizeof *origin);
        origin->frames[0] = copy_frame(b, site->library_file, site->library_function, site->library_line);
        origin->frames[1] = copy_frame(b, site->file, site->function, site->line);
        origin->category = category;
        (void)vec_add(&b->accounts, (struct account){.origin = origin});
        *index = b->accounts.count;
    }
    b->accounts.at[*index - 1].wanted += bytes;
    b->accounted += bytes;
}

static struct replay_event *add_event(struct builder *b, enum replay_action action, const struct replay_block *block)
{
    b->now.action = action;
    b->now.block = block;
    (void)vec_add(&b->lane.events, b->now);
    return vec_last(&b->lane.events);
}

static void shrink(struct builder *b, struct account *account)
{
    for (; account->live > account->wanted; account->newest = account->newest->older) {
        account->newest->is_live = false;
        account->live -= account->newest->bytes;
        add_event(b, REPLAY_FREE, account->newest);
    }
}

static void grow(struct builder *b, struct account *account)
{
    if (account->live == account->wanted) return;
    struct replay_block *block = arena_alloc(&b->replay->arena, 1, sizeof *block);
    *block = (struct replay_block){account->origin, FIRST_ADDRESS + b->replay->addresses_used,
                                   account->wanted - account->live, true, account->newest};
    b->replay->addresses_used += (block->bytes / ALIGNMENT + 1) * ALIGNMENT;
    account->newest = block;
    account->live = account->wanted;
    add_event(b, REPLAY_ALLOC, block);
}

/* Brings the blocks to what has been wanted since the last moment. A trace lists only so many origins, and the rest
 * of `total` gets one without frames. */
static void reach_moment(struct builder *b, uint64_t total, uint64_t time_us, const char *name)
{
    want(b, 0, REPLAY_UNKNOWN, excess(total, b->accounted));
    b->now.time_us = max_u64(b->now.time_us, b->trace->process.started_us + time_us);
    b->now.moment = name;
    vec_each (account, &b->accounts) shrink(b, account);
    vec_each (account, &b->accounts) grow(b, account);
    vec_each (account, &b->accounts) account->wanted = 0;
    b->accounted = 0;
    add_event(b, REPLAY_MOMENT, NULL);
}

static void close_lane(struct builder *b, const char *device)
{
    struct arena *arena = &b->replay->arena;
    b->lane.name = arena_printf(arena, "%s, %s", facts_process(arena, b->trace), device);
    if (b->lane.events.count) (void)vec_add(&b->replay->lanes, b->lane);
    vec_free(&b->accounts);
    map_free(&b->by_origin);
}

static void replay_censuses(struct replay *replay, const struct trace *trace)
{
    struct builder b = {.replay = replay, .trace = trace};
    vec_each (census, &trace->censuses) {
        const struct rec_census *head = &census->head;
        for (uint64_t i = 0; i < head->rows; i++)
            want(&b, census->rows[i].site, phase_name(census->rows[i].phase), census->rows[i].bytes);
        reach_moment(&b, head->tensor_bytes, head->time_us,
                     arena_printf(&replay->arena, "census (%s) at %s %" PRIu64, facts_census_kind(head->kind),
                                  facts_clock(&replay->arena, head->clock), head->step));
    }
    close_lane(&b, "all devices");
}

/* By the driver's first reading after a failure, or 0 without one. */
static uint64_t free_at_failure(const struct trace *trace, const struct rec_anatomy *anatomy)
{
    vec_each (device, &trace->devices)
        if (device->device == anatomy->device && device->failures && device->failed_request == anatomy->requested)
            return excess(device->driver_total, device->driver_used);
    return 0;
}

static void replay_anatomies(struct replay *replay, const struct trace *trace, uint64_t device)
{
    struct builder b = {.replay = replay, .trace = trace};
    vec_each (anatomy, &trace->anatomies) {
        if (anatomy->device != device) continue;
        const struct rec_part *parts = trace_parts(trace, anatomy);
        for (uint64_t i = 0; i < anatomy->parts; i++)
            want(&b, parts[i].site, category_name(parts[i].category), parts[i].at_peak);
        bool has_failed = anatomy->kind == ANATOMY_OUT_OF_MEMORY;
        const char *what = has_failed                      ? "out of memory in"
                           : anatomy->kind == ANATOMY_STEP ? "peak of"
                                                           : "peak so far of";
        reach_moment(&b, anatomy->bytes, facts_anatomy_time(trace, anatomy),
                     arena_printf(&replay->arena, "%s %s %" PRIu64, what, facts_clock(&replay->arena, anatomy->clock),
                                  anatomy->step));
        if (!has_failed) continue;
        struct replay_event *failure = add_event(&b, REPLAY_FAILURE, NULL);
        failure->requested = anatomy->requested;
        failure->device_free = free_at_failure(trace, anatomy);
    }
    close_lane(&b, device_name(&replay->arena, device));
}

void replay_add(struct replay *replay, const struct trace *trace)
{
    struct map devices = {0};
    if (!trace->anatomies.count) replay_censuses(replay, trace);
    vec_each (anatomy, &trace->anatomies)
        if (!(*map_ensure(&devices, hash_mix(0, anatomy->device)))++) replay_anatomies(replay, trace, anatomy->device);
    map_free(&devices);
}

void replay_free(struct replay *replay)
{
    vec_each (lane, &replay->lanes) vec_free(&lane->events);
    vec_free(&replay->lanes);
    arena_free(&replay->arena);
}
