#include "graph/paths.h"

#include <ctype.h>

#include "base/text.h"
#include "base/units.h"
#include "base/util.h"

enum { MAX_STEPS = 64, SHORT_LENGTH = 48 };

bool paths_is_module_table(const struct retention *r, uint32_t vertex)
{
    const char *label = retention_label(r, vertex);
    return retention_group(r, retention_parent(r, vertex))->flags & GROUP_MODULE &&
           (str_is(label, "_modules") || str_is(label, "_parameters") || str_is(label, "_buffers"));
}

/* As the `self` of its own step, in which most censuses are taken. */
static bool is_nameless_optimizer(const struct rec_group *root)
{
    return root->edge == EDGE_LOCAL && (root->flags & (GROUP_OPTIMIZER | GROUP_NAMED | GROUP_USER)) == GROUP_OPTIMIZER;
}

static void put_root(const struct retention *r, uint32_t vertex, struct text *out)
{
    const struct rec_group *group = retention_group(r, vertex);
    const char *scope = trace_string(r->trace, group->scope), *type = retention_type(r, vertex);
    if (group->edge == EDGE_LOOP)
        text_printf(out, "(the loop's %s)", type);
    else if (group->edge == EDGE_NATIVE)
        text_printf(out, NATIVE_ROOT " %s", type);
    else if (group->edge == EDGE_GARBAGE)
        text_printf(out, "(unreachable) %s", type);
    else if (is_nameless_optimizer(group))
        text_put(out, "optimizer");
    else if (group->edge == EDGE_GLOBAL && scope[0] && !str_ends(scope, "main__"))
        text_printf(out, "%s.%s", scope, retention_label(r, vertex));
    else
        text_put(out, retention_label(r, vertex));
}

static void put_graph(const struct retention *r, uint32_t vertex, struct text *out)
{
    const struct rec_group *group = retention_group(r, vertex);
    /* Within the first step, the turns of a loop in the forward pass count as ticks, and make any graph look chained.
     */
    bool is_first = r->census->head.kind != CENSUS_STEP && r->census->head.step <= 1;
    bool is_chain = group->links > group->count && !is_first;
    const char *op = trace_string(r->trace, is_chain ? group->link_op : group->head_op);
    text_printf(out, " → grad_fn %s", op);
    if (is_chain)
        text_printf(out, " ×%s%s", units_count(retention_chain_links(r, vertex) + 1).s,
                    retention_has_older_nodes(r, group) ? "+" : "");
    if (group->inner_op) text_printf(out, " → %s → …", trace_string(r->trace, group->inner_op));
}

static void put_step(const struct retention *r, uint32_t vertex, bool is_last, struct text *out)
{
    const struct rec_group *group = retention_group(r, vertex);
    uint32_t parent = retention_parent(r, vertex);
    const char *label = retention_label(r, vertex);
    switch (group->edge) {
    case EDGE_ATTRIBUTE:
        if (is_last || !paths_is_module_table(r, vertex)) text_printf(out, ".%s", label[0] ? label : "?");
        break;
    case EDGE_ENTRY:
        if (!paths_is_module_table(r, parent))
            text_printf(out, "['%s']", label);
        else
            text_printf(out, isdigit((unsigned char)label[0]) ? "[%s]" : ".%s", label);
        break;
    case EDGE_INDEX:
        text_printf(out, "[%s]", label);
        break;
    case EDGE_ITEM:
        text_put(out, "[*]");
        break;
    case EDGE_KEY:
        text_put(out, " → keys");
        break;
    case EDGE_VARIABLE:
        text_printf(out, " → %s", label);
        break;
    case EDGE_BASE:
        text_put(out, ".base");
        break;
    case EDGE_GRAD:
        text_put(out, ".grad");
        break;
    case EDGE_GRAPH:
        put_graph(r, vertex, out);
        break;
    default: {
        /* Without a name, the owner's type is what explains the step: an itertools.cycle keeps a list. */
        const struct rec_group *owner = retention_group(r, parent);
        bool type_is_shown = owner->edge == EDGE_INNER || (owner->edge >= EDGE_LOOP && owner->edge <= EDGE_GARBAGE);
        if (owner->type && !type_is_shown) text_printf(out, " (%s)", trace_string(r->trace, owner->type));
        text_printf(out, " → %s", retention_type(r, vertex));
    }
    }
}

/* From the root down. A path that is too long loses its start. */
static size_t list_steps(const struct retention *r, uint32_t vertex, uint32_t *steps)
{
    size_t count = 0;
    for (uint32_t at = vertex; at && count < MAX_STEPS; at = retention_parent(r, at)) count++;
    for (size_t i = count; i-- > 0; vertex = retention_parent(r, vertex)) steps[i] = vertex;
    return count;
}

static bool is_private_step(const struct retention *r, uint32_t vertex)
{
    const struct rec_group *group = retention_group(r, vertex),
                           *owner = retention_group(r, retention_parent(r, vertex));
    const char *label = retention_label(r, vertex);
    if (!group->parent) return group->edge == EDGE_LOCAL && !(group->flags & GROUP_NAMED);
    return group->edge == EDGE_ATTRIBUTE && label[0] == '_' && !str_ends(label, "__") && !str_ends(label, "_hooks") &&
           !(owner->flags & (GROUP_USER | GROUP_MODULE | GROUP_OPTIMIZER | GROUP_TENSOR));
}

/* The step at which the user's own names begin. What comes before it must be one object each, or it is the holder. */
static size_t own_start(const struct retention *r, const uint32_t *steps, size_t count)
{
    bool is_in_library = false;
    for (size_t i = 0; i + 1 < count; i++) {
        const struct rec_group *group = retention_group(r, steps[i]);
        if (group->count != 1 || (!group->parent && group->edge >= EDGE_NATIVE)) break;
        is_in_library = is_in_library || is_private_step(r, steps[i]);
        if (i && is_in_library && group->flags & GROUP_USER && !(group->flags & GROUP_CLASS) &&
            retention_group(r, steps[i + 1])->edge == EDGE_ATTRIBUTE)
            return i;
    }
    return 0;
}

static uint32_t own_object(const struct retention *r, uint32_t vertex)
{
    uint32_t steps[MAX_STEPS] = {0};
    size_t start = own_start(r, steps, list_steps(r, vertex, steps));
    return start ? steps[start] : 0;
}

static bool same_step(const struct retention *r, uint32_t a, uint32_t b)
{
    return retention_is_same_step(retention_group(r, a), retention_group(r, b));
}

/* How many steps from the first repeat the first `period` of them, in whole turns. */
static size_t repeated_steps(const struct retention *r, const uint32_t *steps, size_t count, size_t period)
{
    size_t run = period;
    while (run < count && same_step(r, steps[run - period], steps[run])) run++;
    return run >= 3 * period ? run - run % period : 0;
}

const char *paths_before_self(const struct retention *r, uint32_t vertex)
{
    uint32_t steps[MAX_STEPS] = {0};
    size_t start = own_start(r, steps, list_steps(r, vertex, steps));
    if (!start) return NULL;
    struct text out = {0};
    put_root(r, steps[0], &out);
    for (size_t i = 1; i <= start; i++) put_step(r, steps[i], false, &out);
    return arena_take(r->arena, &out);
}

const char *paths_full(const struct retention *r, uint32_t vertex)
{
    uint32_t steps[MAX_STEPS] = {0};
    size_t count = list_steps(r, vertex, steps);
    struct text out = {0};
    size_t start = own_start(r, steps, count);
    if (start) text_put(&out, "self");
    if (count && !start) put_root(r, steps[0], &out);
    for (size_t i = start + 1; i < count; i++) {
        size_t run = repeated_steps(r, steps + i, count - i, 1);
        put_step(r, steps[i], i + 1 == count, &out);
        /* A chain of objects and their bound methods takes two steps for each link. */
        if (!run && str_is(retention_type(r, steps[i]), "method") && (run = repeated_steps(r, steps + i, count - i, 2)))
            put_step(r, steps[i + 1], false, &out);
        if (!run) continue;
        text_put(&out, " (repeated)");
        i += run - 1;
    }
    return arena_take(r->arena, &out);
}

const char *paths_last_name(const struct retention *r, uint32_t vertex)
{
    for (; vertex; vertex = retention_parent(r, vertex)) {
        const char *label = retention_label(r, vertex);
        if (label[0] && !isdigit((unsigned char)label[0])) return label;
    }
    return "";
}

const char *paths_short(const struct retention *r, uint32_t vertex)
{
    uint32_t end = vertex;
    /* What the user can name ends before the first step without a name. */
    for (uint32_t at = vertex, own = own_object(r, vertex); at > own; at = retention_parent(r, at))
        if (retention_group(r, at)->edge == EDGE_INNER || retention_group(r, at)->edge == EDGE_GRAPH)
            vertex = retention_parent(r, at);
    while (retention_parent(r, vertex) && same_step(r, vertex, retention_parent(r, vertex)) &&
           retention_group(r, vertex)->edge == EDGE_ATTRIBUTE)
        vertex = retention_parent(r, vertex);
    /* A loop's iterator has no name, and a generator's variable under it does. */
    if (retention_group(r, vertex)->edge == EDGE_LOOP && retention_group(r, end)->edge == EDGE_VARIABLE) vertex = end;
    if (retention_group(r, vertex)->edge == EDGE_VARIABLE) return retention_label(r, vertex);
    const char *path = paths_full(r, vertex);
    if (strlen(path) <= SHORT_LENGTH) return path;
    const char *tail = strchr(path + strlen(path) - SHORT_LENGTH, '.');
    return tail ? arena_printf(r->arena, "…%s", tail) : path;
}

const char *paths_scope(const struct retention *r, uint32_t vertex)
{
    const struct rec_group *root = retention_group(r, retention_root(r, vertex));
    const char *scope = trace_string(r->trace, root->scope);
    uint32_t own = own_object(r, vertex);
    if (own && root->flags & GROUP_NAMED && root->label)
        return arena_printf(r->arena, "self is the %s that `%s` holds", retention_type(r, own),
                            trace_string(r->trace, root->label));
    if (own) return arena_printf(r->arena, "self is the %s", retention_type(r, own));
    if (is_nameless_optimizer(root))
        return arena_printf(r->arena, "the %s that a library holds", retention_type(r, retention_root(r, vertex)));
    if (root->edge == EDGE_LOCAL) return arena_printf(r->arena, "a local of %s()", scope);
    return root->edge == EDGE_LOOP && scope[0] != '<' ? arena_printf(r->arena, "in %s()", scope) : NULL;
}

static const char *name_class(const struct retention *r, uint32_t vertex)
{
    const struct rec_group *group = retention_group(r, vertex);
    const struct rec_site *site = trace_site(r->trace, group->code_site);
    const char *module = trace_string(r->trace, group->module), *type = retention_type(r, vertex);
    if (module[0]) return arena_printf(r->arena, "%.*s.%s", (int)strcspn(module, "."), module, type);
    if (group->flags & GROUP_USER && str_is(retention_label(r, vertex), "__self__")) return type;
    if (!(group->flags & GROUP_FUNCTION) && (group->parent || !str_is(type, "method"))) return NULL;
    vec_each (excerpt, &r->trace->excerpts)
        if (site->package_file && excerpt->file == site->package_file)
            return arena_printf(r->arena, "%s() of %s", trace_string(r->trace, site->package_function),
                                trace_string(r->trace, excerpt->package));
    bool is_unnamed = retention_group(r, retention_root(r, vertex))->edge >= EDGE_NATIVE;
    return is_unnamed && site->function ? arena_printf(r->arena, "%s()", trace_string(r->trace, site->function)) : NULL;
}

const char *paths_classes(const struct retention *r, uint32_t vertex)
{
    const char *inner = NULL, *outer = NULL;
    for (uint32_t at = vertex, own = own_object(r, vertex); at > own; at = retention_parent(r, at)) {
        const char *name = name_class(r, at);
        if (name && !inner) inner = name;
        if (name && !str_is(name, inner)) outer = name;
    }
    return inner ? arena_printf(r->arena, "through %s%s%s", outer ? outer : "", outer ? ", " : "", inner) : NULL;
}

bool paths_is_code(const struct retention *r, uint32_t vertex)
{
    uint32_t own = own_object(r, vertex);
    for (; vertex != own && retention_parent(r, vertex); vertex = retention_parent(r, vertex))
        if (retention_group(r, vertex)->edge > EDGE_ITEM) return false;
    const struct rec_group *root = retention_group(r, vertex);
    return own || root->edge == EDGE_GLOBAL || (root->edge == EDGE_LOCAL && root->flags & (GROUP_NAMED | GROUP_USER));
}
