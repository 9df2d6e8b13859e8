/* answer.c: explains the census's subject, or without one lists what each name holds. */
#include "diagnose/inspect/inspection.h"

enum { MAX_PARTS = 5, LEAST_PART = 10000 };

/* The subject's own name for what lies below it. */
static const char *path_below(const struct evidence *e, const struct inspection *out, uint32_t subject, uint32_t vertex)
{
    const struct retention *r = e->retentions;
    const char *path = paths_full(r, vertex), *placeholder = retention_label(r, subject);
    bool has_name = out->routes.count && out->routes.at->is_expression && str_starts(path, placeholder);
    return has_name ? say(e, "%s%s", out->routes.at->path, path + strlen(placeholder)) : say(e, "%s", path);
}

/* Goes down for as long as one child has nearly everything, and lists the children where that ends. */
static void list_parts(const struct evidence *e, uint32_t subject, struct inspection *out)
{
    const struct retention *r = e->retentions;
    uint32_t fork = subject;
    for (uint32_t child;
         (child = retention_heavy_child(r, fork)) && retention_bytes(r, child) >= out->freed_bytes / 10 * 9;)
        fork = child;
    for (uint32_t child = r->first_child[fork]; child; child = r->next_sibling[child])
        if (retention_bytes(r, child) >= max_u64(out->freed_bytes / 20, LEAST_PART))
            (void)vec_add(&out->parts,
                          (struct sized_text){retention_bytes(r, child), path_below(e, out, subject, child)});
    if (!out->parts.count && fork != subject && out->freed_bytes >= LEAST_PART)
        (void)vec_add(&out->parts, (struct sized_text){retention_bytes(r, fork), path_below(e, out, subject, fork)});
    vec_sort(&out->parts, sized_order);
    out->parts.count = min_u64(out->parts.count, MAX_PARTS);
}

/* Of a group, a link is taken to reach as many objects as it has references. */
static uint64_t bytes_behind(const struct retention *r, const struct rec_link *link)
{
    const struct rec_group *target = &r->census->groups[link->to];
    bool is_data = link->edge == EDGE_BASE && target->own.storages;
    uint64_t members = max_u64(1, is_data ? target->own.storages : target->count);
    uint64_t bytes =
        is_data ? target->own.tensor_bytes + target->own.array_bytes : retention_bytes(r, (uint32_t)link->to + 1);
    return bytes / members * min_u64(link->references, members);
}

static void list_sharers(const struct evidence *e, uint32_t subject, struct inspection *out)
{
    const struct retention *r = e->retentions;
    uint64_t *reached = arena_alloc(e->arena, r->size, sizeof *reached);
    for (const struct rec_link *link = r->census->links; link < r->census->links + r->census->head.links; link++) {
        uint32_t to = (uint32_t)link->to + 1;
        if (retention_root(r, (uint32_t)link->from + 1) == subject && retention_root(r, to) != subject)
            reached[to] = min_u64(reached[to] + bytes_behind(r, link), retention_bytes(r, to));
    }
    /* Children come after their parents, and what a link to a parent reaches includes them. */
    for (uint32_t v = r->size - 1; v > 0; v--) {
        uint32_t parent = retention_parent(r, v);
        if (parent) {
            reached[parent] = min_u64(reached[parent] + reached[v], retention_bytes(r, parent));
        } else if (reached[v] >= KB && inspection_kind(r, v) < KEEPER_LIBRARY) {
            out->shared_bytes += reached[v];
            (void)vec_add(&out->sharers, (struct sized_text){reached[v], say(e, "%s", paths_full(r, v))});
        }
    }
    vec_sort(&out->sharers, sized_order);
    out->sharers.count = min_u64(out->sharers.count, MAX_PARTS);
}

static void explain_subject(const struct evidence *e, uint32_t subject, struct inspection *out)
{
    const struct retention *r = e->retentions;
    out->subject_type = say(e, "%s", retention_type(r, subject));
    out->freed_bytes = retention_bytes(r, subject);
    out->contents = inspection_describe(e, &r->subtree[subject]);
    inspection_descend(e, subject, &out->made_at);
    inspection_find_routes(e, subject, out);
    list_parts(e, subject, out);
    list_sharers(e, subject, out);
}

void inspection_of(struct inspection *out, const struct trace *trace)
{
    *out = (struct inspection){0};
    struct arena work = {0};
    struct retention r;
    retention_init(&r, &work, trace, vec_last(&trace->censuses));
    struct evidence e = {.trace = trace, .out = &out->strings, .arena = &work, .retentions = &r, .census_count = 1};
    out->is_partial = r.census->head.flags & CENSUS_PARTIAL;
    uint32_t subject = r.first_child[0];
    while (subject && !(retention_group(&r, subject)->flags & GROUP_SUBJECT)) subject = r.next_sibling[subject];
    if (subject)
        explain_subject(&e, subject, out);
    else
        inspection_list_holdings(&e, out);
    retention_free(&r);
    arena_free(&work);
}
