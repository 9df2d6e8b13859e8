/* holdings.c: what each name holds, and what would be freed without it. */
#include "diagnose/inspect/inspection.h"

#include "base/text.h"

enum { LEAST_BYTES = 10000, LEAST_DATA_OF_OTHERS = 500000, LEAST_FOR_ADVICE = 1000000, MAX_NAMES = 4 };

static uint64_t data_bytes(const struct amounts *all)
{
    return all->tensor_bytes + all->node_bytes + all->array_bytes;
}

static struct holding holding_of(const struct evidence *e, uint32_t root, const char *name, const struct amounts *all)
{
    const struct retention *r = e->retentions;
    struct holding holding = {
        .kind = inspection_kind(r, root), .name = name, .description = inspection_describe(e, all)};
    holding.bytes = holding.freed_bytes = amounts_bytes(all);
    holding.path = say(e, "%s", paths_full(r, inspection_descend(e, root, &holding.made_at)));
    return holding;
}

/* A root's object may also have a second name, or lie in a list. */
static bool has_other_keeper(const struct evidence *e, uint32_t root)
{
    const struct retention *r = e->retentions;
    bool *blocked = arena_alloc(e->arena, r->size, sizeof *blocked);
    blocked[root] = true;
    const bool *alive = digraph_reach(e->arena, r->size, &r->graph.out, 0, blocked);
    for (uint32_t i = r->graph.in.start[root]; i < r->graph.in.start[root + 1]; i++)
        if (r->graph.in.at[i] && alive[r->graph.in.at[i]]) return true;
    return false;
}

static void add_variable(const struct evidence *e, uint32_t root, struct inspection *out)
{
    const struct retention *r = e->retentions;
    const bool *reached = digraph_reach(e->arena, r->size, &r->graph.out, root, NULL);
    struct amounts all = {0};
    for (uint32_t v = 1; v < r->size; v++)
        if (reached[v]) amounts_add(&all, &retention_group(r, v)->own);
    if (amounts_bytes(&all) < LEAST_BYTES) return;
    const char *scope = paths_scope(r, root);
    struct holding holding = holding_of(e, root, say(e, "%s", paths_full(r, root)), &all);
    holding.description =
        say(e, "%s%s%s: %s", retention_type(r, root), scope ? ", " : "", scope ? scope : "", holding.description);
    holding.freed_bytes = has_other_keeper(e, root) ? 0 : r->dominators.retained[root];
    (void)vec_add(&out->holdings, holding);
}

/* A library's own objects are no news, but its tensors and buffers are. */
static void add_library(const struct evidence *e, uint32_t root, struct inspection *out)
{
    const struct retention *r = e->retentions;
    if (data_bytes(&r->subtree[root]) >= LEAST_DATA_OF_OTHERS)
        (void)vec_add(&out->holdings, holding_of(e, root, say(e, "%s", paths_full(r, root)), &r->subtree[root]));
}

/* Whether the root has, or is a second name for, a notable part of what its kind keeps. */
static bool is_notable(const struct retention *r, uint32_t root, uint64_t whole)
{
    const bool *reached = digraph_reach(r->arena, r->size, &r->graph.out, root, NULL);
    uint64_t bytes = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (reached[v] && inspection_kind(r, retention_root(r, v)) == inspection_kind(r, root))
            bytes += amounts_bytes(&retention_group(r, v)->own);
    return bytes >= whole / 10;
}

static const char *list_names(const struct evidence *e, enum keeper_kind kind, uint64_t whole)
{
    const struct retention *r = e->retentions;
    struct text names = {0};
    size_t count = 0;
    for (uint32_t root = r->first_child[0]; root && count <= MAX_NAMES; root = r->next_sibling[root])
        if (inspection_kind(r, root) == kind && is_notable(r, root, whole))
            text_printf(&names, "%s%s", names.count ? ", " : "", ++count > MAX_NAMES ? "…" : retention_label(r, root));
    return arena_take(e->arena, &names);
}

/* These roots are walked after the user's names, so their subtrees are what nothing of the user's keeps. */
static void add_kind(const struct evidence *e, enum keeper_kind kind, const char *title, struct inspection *out)
{
    const struct retention *r = e->retentions;
    struct amounts all = {0};
    uint32_t heaviest = 0;
    for (uint32_t root = r->first_child[0]; root; root = r->next_sibling[root]) {
        if (inspection_kind(r, root) != kind) continue;
        amounts_add(&all, &r->subtree[root]);
        if (!heaviest || data_bytes(&r->subtree[root]) > data_bytes(&r->subtree[heaviest]) ||
            (!data_bytes(&all) && retention_bytes(r, root) > retention_bytes(r, heaviest)))
            heaviest = root;
    }
    /* The shell and native code have megabytes of their own objects. */
    bool is_all_the_users = kind != KEEPER_SHELL && kind != KEEPER_NATIVE;
    if (!is_all_the_users) all.object_bytes = 0;
    uint64_t bytes = amounts_bytes(&all);
    if (bytes < (kind <= KEEPER_TRACEBACK ? LEAST_BYTES : LEAST_DATA_OF_OTHERS)) return;
    const char *name = kind <= KEEPER_SHELL ? say(e, "%s (%s)", title, list_names(e, kind, bytes)) : title;
    (void)vec_add(&out->holdings, holding_of(e, heaviest, name, &all));
    const char *remedy = inspection_remedy(r, kind);
    if (remedy && bytes >= LEAST_FOR_ADVICE && (kind != KEEPER_SHELL || all.tensor_bytes >= LEAST_FOR_ADVICE))
        vec_last(&out->holdings)->advice = say(e, "%s is kept only by %s. %s", BYTES(bytes), name, remedy);
}

static void add_up_devices(const struct evidence *e, struct inspection *out)
{
    const struct retention *r = e->retentions;
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        const char *name = device_name(e->arena, group->device);
        size_t at = 0;
        while (at < out->devices.count && !str_is(out->devices.at[at].text, name)) at++;
        if (!group->own.tensor_bytes) continue;
        if (at == out->devices.count) (void)vec_add(&out->devices, (struct sized_text){0, say(e, "%s", name)});
        out->devices.at[at].bytes += group->own.tensor_bytes;
    }
    out->tensor_bytes = r->subtree[0].tensor_bytes;
    out->other_bytes = excess(retention_bytes(r, 0), out->tensor_bytes);
}

static int by_size(const void *a, const void *b)
{
    const struct holding *x = a, *y = b;
    return x->bytes != y->bytes ? ORDER(y->bytes, x->bytes) : strcmp(x->name, y->name);
}

void inspection_list_holdings(const struct evidence *e, struct inspection *out)
{
    const struct retention *r = e->retentions;
    add_up_devices(e, out);
    for (uint32_t root = r->first_child[0]; root; root = r->next_sibling[root]) {
        if (inspection_kind(r, root) == KEEPER_VARIABLE) add_variable(e, root, out);
        if (inspection_kind(r, root) == KEEPER_LIBRARY) add_library(e, root, out);
    }
    add_kind(e, KEEPER_RESULTS, "past results", out);
    add_kind(e, KEEPER_TRACEBACK, "the last traceback", out);
    add_kind(e, KEEPER_SHELL, "IPython itself", out);
    add_kind(e, KEEPER_GARBAGE, "unreachable objects", out);
    add_kind(e, KEEPER_NATIVE, "native code", out);
    vec_sort(&out->holdings, by_size);
}
