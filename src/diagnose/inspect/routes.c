/* routes.c: the ways from names to the subject. Each reference to it is followed backwards, breadth first, to every
 * name that leads there. */
#include "diagnose/inspect/inspection.h"

enum { MAX_ROUTES = 200 };

/* The first step from a vertex towards the subject. Without a link, it leads to a child. */
struct hop {
    uint32_t to;
    const struct rec_link *link;
    bool is_doubtful; /* this step or a later one */
};

struct search {
    const struct evidence *e;
    const struct retention *r;
    uint32_t subject;
    struct hop *hops;
    uint32_t *queue, queued;
};

/* A reference to one of a group's objects, or into a graph, need not lead to the part that keeps the subject. */
static bool is_exact(const struct retention *r, const struct rec_link *link)
{
    const struct rec_group *target = &r->census->groups[link->to];
    return target->flags & GROUP_SUBJECT ||
           (target->edge != EDGE_GRAPH && link->edge != EDGE_BASE && link->references >= target->count);
}

static void enqueue(struct search *s, uint32_t vertex, struct hop hop)
{
    if (!vertex || s->hops[vertex].to || retention_root(s->r, vertex) == s->subject) return;
    s->hops[vertex] = hop;
    s->queue[s->queued++] = vertex;
}

static void spread(struct search *s, bool with_doubtful)
{
    const struct census *census = s->r->census;
    for (uint32_t next = 0; next < s->queued; next++) {
        uint32_t v = s->queue[next];
        enqueue(s, retention_parent(s->r, v), (struct hop){v, NULL, s->hops[v].is_doubtful});
        for (const struct rec_link *link = census->links; link < census->links + census->head.links; link++) {
            /* Sharing a tensor's data does not keep what the tensor refers to. */
            if (link->to + 1 != v || link->edge == EDGE_BASE || (!with_doubtful && !is_exact(s->r, link))) continue;
            enqueue(s, (uint32_t)link->from + 1,
                    (struct hop){v, link, s->hops[v].is_doubtful || !is_exact(s->r, link)});
        }
    }
}

/* A second name is the object itself, and so is the .grad that has no Python object of its own. */
static bool is_no_step(const struct rec_group *from, const struct rec_link *link)
{
    bool is_alias = !from->parent && !from->count && link->edge == EDGE_INNER;
    return is_alias || (from->edge == EDGE_GRAD && link->edge == EDGE_BASE);
}

/* The route is laid out as a census of one path, to be written as any other. */
static struct route write_route(const struct search *s, uint32_t root)
{
    size_t length = 1;
    for (uint32_t v = root; v != s->subject; v = s->hops[v].to) length++;
    struct rec_group *steps = arena_alloc(s->e->arena, length, sizeof *steps);
    steps[0] = *retention_group(s->r, root);
    length = 1;
    for (uint32_t v = root; v != s->subject; v = s->hops[v].to) {
        const struct rec_link *link = s->hops[v].link;
        const struct rec_group *from = retention_group(s->r, v);
        if (link && is_no_step(from, link)) continue;
        struct rec_group *step = &steps[length];
        *step = *retention_group(s->r, s->hops[v].to);
        step->parent = length++;
        if (!link) continue;
        step->edge = from->edge == EDGE_GRAPH && link->edge == EDGE_BASE ? EDGE_INNER : link->edge;
        step->label = link->label;
    }
    struct census census = {.head = {.kind = CENSUS_STEP, .groups = length}, .groups = steps};
    struct retention line;
    retention_init(&line, s->e->arena, s->r->trace, &census);
    const char *scope = paths_scope(&line, 1);
    struct route route = {inspection_kind(s->r, root), say(s->e, "%s", paths_full(&line, (uint32_t)length)),
                          scope ? say(s->e, "%s", scope) : NULL, length, .is_certain = !s->hops[root].is_doubtful};
    route.is_in_snapshot = strstr(route.path, "frame) → dict[") || strstr(route.path, "→ frame → dict[");
    route.is_expression = !strstr(route.path, "→") && !strstr(route.path, "[*]") && route.path[0] != '(';
    retention_free(&line);
    return route;
}

static void follow_reference(struct search *s, const struct rec_link *reference, struct inspection *out)
{
    memset(s->hops, 0, s->r->size * sizeof *s->hops);
    s->queued = 0;
    uint32_t referrer = (uint32_t)reference->from + 1;
    enqueue(s, referrer, (struct hop){s->subject, reference, false});
    spread(s, false);
    spread(s, true);
    for (uint32_t i = 0; i < s->queued && out->routes.count < MAX_ROUTES; i++) {
        uint32_t v = s->queue[i];
        /* pytest keeps the parts of an assertion in variables whose names start with @. */
        if (retention_parent(s->r, v) || retention_label(s->r, v)[0] == '@') continue;
        if (inspection_kind(s->r, v) < KEEPER_SHELL || v == retention_root(s->r, referrer))
            (void)vec_add(&out->routes, write_route(s, v));
    }
}

static int by_plainness(const void *a, const void *b)
{
    const struct route *x = a, *y = b;
    if (x->is_certain != y->is_certain) return ORDER(y->is_certain, x->is_certain);
    if (x->kind != y->kind) return ORDER(x->kind, y->kind);
    if (x->is_expression != y->is_expression) return ORDER(y->is_expression, x->is_expression);
    if (x->is_in_snapshot != y->is_in_snapshot) return ORDER(x->is_in_snapshot, y->is_in_snapshot);
    if (x->length != y->length) return ORDER(x->length, y->length);
    return str_is(x->path, y->path) ? strcmp(x->scope ? x->scope : "", y->scope ? y->scope : "")
                                    : strcmp(x->path, y->path);
}

/* What native code seems to hold is mostly a closure's cell or the like, which another route passes through. IPython's
 * copies go with the result or the traceback that they copy. */
static void drop_echoes(struct inspection *out, unsigned kinds)
{
    bool has_original = kinds & (1U << KEEPER_RESULTS | 1U << KEEPER_TRACEBACK);
    size_t kept = 0;
    vec_each (route, &out->routes) {
        bool is_echo = (route->kind == KEEPER_NATIVE && kinds != 1U << KEEPER_NATIVE) ||
                       (route->kind == KEEPER_SHELL && has_original) ||
                       (route->is_in_snapshot && kept && out->routes.at[kept - 1].kind == route->kind) ||
                       (kept && !by_plainness(route, &out->routes.at[kept - 1]));
        if (!is_echo) out->routes.at[kept++] = *route;
    }
    out->routes.count = kept;
}

static unsigned kinds_of(const struct inspection *out)
{
    unsigned kinds = 0;
    vec_each (route, &out->routes) kinds |= route->is_certain ? 1U << route->kind : 0;
    return kinds;
}

void inspection_find_routes(const struct evidence *e, uint32_t subject, struct inspection *out)
{
    const struct retention *r = e->retentions;
    struct search search = {e, r, subject, arena_alloc(e->arena, r->size, sizeof *search.hops),
                            arena_alloc(e->arena, r->size, sizeof *search.queue)};
    bool is_in_cycle = false;
    for (const struct rec_link *link = r->census->links; link < r->census->links + r->census->head.links; link++) {
        if (link->to + 1 != subject) continue;
        if (retention_root(r, (uint32_t)link->from + 1) != subject)
            follow_reference(&search, link, out);
        else if (link->edge != EDGE_BASE && !(retention_group(r, subject)->flags & GROUP_CLASS))
            is_in_cycle = true;
    }
    vec_sort(&out->routes, by_plainness);
    drop_echoes(out, kinds_of(out));
    for (enum keeper_kind kind = 0; kind <= KEEPER_NATIVE; kind++)
        if (kinds_of(out) & 1U << kind && inspection_remedy(r, kind))
            (void)vec_add(&out->advice, inspection_remedy(r, kind));
    if (is_in_cycle)
        (void)vec_add(&out->advice, "It is part of a cycle of references, so it stays until the next `gc.collect()` "
                                    "even when no name leads to it.");
}
