#include "diagnose/bounds.h"

#include "diagnose/guards.h"

/* A library's object may have such a number for something else, so its class must be one that is made to be bounded. */
static bool is_bounded_class(const char *type, const char *container, const char *bound)
{
    bool holds_waiters = str_is(container, "_getters") || str_is(container, "_putters");
    return (strstr(type, "Queue") || strstr(type, "Cache") || strstr(type, "LRU") || str_is(type, "MemoryHandler")) &&
           (str_ends(bound, "size") || str_ends(bound, "capacity")) && !holds_waiters;
}

static struct guard guard_of(const struct evidence *e, struct sighting container, const struct rec_site *site)
{
    const char *source = trace_source(e->trace, site->file);
    if (!source) return (struct guard){0};
    struct guard guard = guards_find(e->arena, source, site->line, retention_label(container.r, container.vertex));
    bool is_subclass = retention_group(container.r, container.vertex)->flags & GROUP_USER;
    return !guard.line && is_subclass ? guards_find(e->arena, source, site->line, "self") : guard;
}

/* The attribute that the census has read beside the container, or a flag of the program's. */
static uint64_t value_of(const struct evidence *e, struct guard guard, const struct rec_group *group)
{
    if (span_is(guard.attribute, trace_string(e->trace, group->bound_name))) return group->stated_bound;
    if (!span_is_among(guard.owner, " args opt opts options flags FLAGS ")) return 0;
    char *flag = arena_printf(e->arena, "--%.*s", span_length(guard.attribute), guard.attribute.start);
    const struct setting *setting = settings_named(&e->out->settings, flag, false);
    for (char *at = flag; (at = strchr(at, '_'));) *at = '-';
    return setting_number(setting ? setting : settings_named(&e->out->settings, flag, false));
}

/* Each line that was seen to add needs a guard, and one that takes a single item out cannot serve two of them. */
static uint64_t bound_in_source(const struct evidence *e, struct sighting container)
{
    const struct rec_group *group = retention_group(container.r, container.vertex);
    const struct rec_site *last_site = NULL;
    struct guard last = {0};
    uint64_t bound = 0;
    vec_each (blame, &e->trace->blames) {
        const struct rec_site *site = trace_site(e->trace, blame->site);
        if (blame->key != group->key || blame->attribute_key) continue;
        if (last_site && site->file == last_site->file && site->line == last_site->line) continue;
        struct guard guard = guard_of(e, container, site);
        uint64_t limit = guard.attribute.start ? value_of(e, guard, group) : guard.limit;
        if (!guard.line || !limit || (guard.takes_one && guard.line == last.line)) return 0;
        bound = max_u64(bound, limit);
        last_site = site;
        last = guard;
    }
    return group->length <= bound + 1 ? bound : 0;
}

uint64_t bounds_stated(const struct evidence *e, struct sighting container)
{
    const struct retention *r = container.r;
    const struct rec_group *group = retention_group(r, container.vertex);
    uint32_t owner = retention_parent(r, container.vertex);
    if (!(group->flags & GROUP_CONTAINER) || group->count != 1) return 0;
    const char *name = retention_label(r, container.vertex), *bound_name = trace_string(e->trace, group->bound_name);
    bool is_users = (group->flags | retention_group(r, owner)->flags) & GROUP_USER;
    if (!is_users && (is_bounded_class(retention_type(r, owner), name, bound_name) ||
                      is_bounded_class(retention_type(r, container.vertex), name, bound_name)))
        return group->stated_bound;
    return bound_in_source(e, container);
}

uint64_t bounds_room(const struct evidence *e, struct sighting container)
{
    uint64_t device = 0, room = e->trace->process.memory_limit;
    for (uint32_t v = container.vertex; v && !device; v = retention_heavy_child(container.r, v))
        device = retention_group(container.r, v)->device;
    vec_each (record, &e->trace->devices)
        if (device && record->device == device && record->driver_total) room = rec_device_room(record);
    return room ? room : UINT64_MAX;
}
