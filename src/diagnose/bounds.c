#include "diagnose/bounds.h"

#include "diagnose/arithmetic.h"
#include "diagnose/guards.h"
#include "graph/paths.h"

/* A library's object may have such a number for something else, so its class must be one that is made to be bounded. */
static bool is_bounded_class(const char *type, const char *container, const char *bound)
{
    bool holds_waiters = str_is(container, "_getters") || str_is(container, "_putters");
    return (strstr(type, "Queue") || strstr(type, "Cache") || strstr(type, "LRU") || str_is(type, "MemoryHandler")) &&
           (str_ends(bound, "size") || str_ends(bound, "capacity")) && !holds_waiters;
}

static bool is_subscript(const struct retention *r, uint32_t vertex)
{
    uint64_t edge = retention_group(r, vertex)->edge;
    return edge >= EDGE_ENTRY && edge <= EDGE_ITEM && !paths_is_module_table(r, retention_parent(r, vertex));
}

static struct guard guard_of(const struct evidence *e, struct sighting holder, const struct rec_blame *blame)
{
    const struct retention *r = holder.r;
    const struct rec_site *site = trace_site(e->trace, blame->site);
    const char *source = trace_source(e->trace, site->file);
    struct container c = {e->arena, source, source ? source_find_statement(source, site->line) : NULL,
                          .axis = (unsigned)blame->axis, .rank = (unsigned)blame->rank};
    if (!c.adding || blame->rank > UINT8_MAX || blame->axis >= max_u64(blame->rank, 1)) return (struct guard){0};
    uint32_t named = holder.vertex;
    if (retention_group(r, named)->edge == EDGE_BASE) named = retention_parent(r, named);
    unsigned subscripts = 0;
    for (; is_subscript(r, named); named = retention_parent(r, named)) subscripts++;
    c.name = retention_label(r, named);
    c.name = container_spelling(&c, subscripts);
    c.is_variable =
        str_is(c.name, retention_label(r, named)) &&
        (evidence_is_variable_at(e, retention_group(r, named), site) || container_is_declared(&c, c.adding));
    struct guard guard = guards_find(&c);
    /* A subclass of list or dict. */
    c.name = "self";
    return !guard.line && retention_group(r, holder.vertex)->flags & GROUP_USER ? guards_find(&c) : guard;
}

struct lookup {
    const struct trace *trace;
    const struct rec_group *holder;
    const struct rec_site *site;
};

static bool is_same_line(const struct rec_site *a, const struct rec_site *b)
{
    return a->file == b->file && a->line == b->line;
}

/* What a name stood for, over the times that the line was seen to add to the holder. */
struct values {
    uint64_t largest, rises;
    uint64_t length; /* of the holder, at the largest */
};

static struct values values_of(struct span name, const struct lookup *lookup)
{
    struct values values = {0};
    vec_each (limit, &lookup->trace->limits) {
        if (limit->key != lookup->holder->key || !is_same_line(trace_site(lookup->trace, limit->site), lookup->site) ||
            !span_is(name, trace_string(lookup->trace, limit->name)))
            continue;
        if (limit->value > values.largest) values = (struct values){limit->value, values.rises + 1, limit->length};
    }
    return values;
}

/* Each container of a group may have its own limit, but one that changes is none. */
static double limit_named(struct span name, const void *context)
{
    const struct lookup *lookup = context;
    struct values values = values_of(name, lookup);
    return values.largest && values.rises <= lookup->holder->count ? (double)values.largest : NAN;
}

static uint64_t most_items(struct guard guard, const struct lookup *lookup)
{
    uint64_t limit = guard.line ? arithmetic_count(guard.limit, limit_named, lookup) : 0;
    if (!guard.sum.start) return limit;
    struct values sum = values_of(guard.sum, lookup);
    return sum.largest ? to_u64((double)limit * (double)excess(sum.length, guard.sum_lags) / (double)sum.largest) : 0;
}

/* Of each container in the group. Each line that was seen to add needs a guard, and one that takes a single item out
 * cannot serve two of them. */
static uint64_t bound_in_source(const struct evidence *e, struct sighting holder)
{
    struct lookup lookup = {e->trace, retention_group(holder.r, holder.vertex)};
    struct guard last = {0};
    uint64_t bound = 0;
    vec_each (blame, &e->trace->blames) {
        const struct rec_site *site = trace_site(e->trace, blame->site);
        if (blame->key != lookup.holder->key || blame->attribute_key) continue;
        if (lookup.site && is_same_line(site, lookup.site)) continue;
        lookup.site = site;
        struct guard guard = guard_of(e, holder, blame);
        uint64_t limit = most_items(guard, &lookup);
        if (!guard.line || (guard.limit.start && !limit) || (guard.takes_one && guard.line == last.line)) return 0;
        bound = max_u64(bound, limit);
        last = guard;
    }
    return bound;
}

static uint64_t bound_of_class(const struct evidence *e, struct sighting container)
{
    const struct retention *r = container.r;
    const struct rec_group *group = retention_group(r, container.vertex);
    uint32_t owner = retention_parent(r, container.vertex);
    const char *name = retention_label(r, container.vertex), *bound_name = trace_string(e->trace, group->bound_name);
    if (str_is(bound_name, OPTIMIZER_HISTORY)) return group->stated_bound;
    bool is_users = (group->flags | retention_group(r, owner)->flags) & GROUP_USER;
    return !is_users && (is_bounded_class(retention_type(r, owner), name, bound_name) ||
                         is_bounded_class(retention_type(r, container.vertex), name, bound_name))
               ? group->stated_bound
               : 0;
}

uint64_t bounds_items(const struct evidence *e, struct sighting holder)
{
    const struct rec_group *group = retention_group(holder.r, holder.vertex);
    if (group->flags & GROUP_CONTAINER) return group->length;
    if (bounds_is_object_array(group)) return group->fanout;
    uint64_t row_bytes = 0;
    vec_each (blame, &e->trace->blames)
        if (blame->key == group->key && blame->row_bytes) row_bytes = blame->row_bytes;
    return row_bytes ? (group->edge == EDGE_BASE ? group->own.array_bytes : group->own.shown_bytes) / row_bytes : 0;
}

uint64_t bounds_stated(const struct evidence *e, struct sighting holder)
{
    uint64_t count = retention_group(holder.r, holder.vertex)->count, items = bounds_items(e, holder);
    uint64_t bound = items ? bound_of_class(e, holder) : 0;
    if (items && !bound) bound = bound_in_source(e, holder);
    /* An item may be added before the oldest is dropped. */
    return (double)items <= (double)count * ((double)bound + 1) ? to_u64((double)count * (double)bound) : 0;
}

uint64_t bounds_room(const struct evidence *e, struct sighting container)
{
    uint64_t device = 0, room = e->trace->process.memory_limit;
    for (uint32_t v = container.vertex; v && !device; v = retention_heavy_child(container.r, v))
        device = retention_group(container.r, v)->device;
    const struct rec_device *card = trace_driver_reading(e->trace, device);
    if (card->driver_total) room = rec_device_room(card);
    return room ? room : UINT64_MAX;
}
