#include "diagnose/contents.h"

#include <stdlib.h>

#include "diagnose/lines.h"
#include "diagnose/rewrite.h"

struct contents contents_of(const struct holder *holder)
{
    const struct retention *r = holder->r;
    struct contents c = {
        .holder = holder, .r = r, .all = &r->subtree[holder->vertex], .name = paths_short(r, holder->vertex)};
    for (uint32_t at = holder->vertex; at && !c.graph; at = retention_heavy_child(r, at)) {
        const struct rec_group *group = retention_group(r, at);
        if (!c.element && at != holder->vertex) c.element = at;
        if (group->made_site) c.made_site = group->made_site;
        if (group->made_op) c.made_op = group->made_op;
        if (group->own.tensor_bytes) c.device = group->device;
        if (!c.payload && at != holder->vertex) c.flags |= (unsigned)group->flags;
        if (!c.payload && group->flags & (GROUP_TENSOR | GROUP_ARRAY)) c.payload = at;
        if (group->edge == EDGE_GRAPH)
            c.graph = at;
        else
            c.heaviest = at;
    }
    /* Among many small objects, such as a figure's, the heaviest way may end at a tensor or an array by chance. */
    uint64_t data = c.all->tensor_bytes + c.all->array_bytes + c.all->node_bytes + SHELL_BYTES * c.all->storages;
    if (c.element && !REACHES(data, MAIN_SHARE, amounts_bytes(c.all)) &&
        !REACHES(retention_bytes(r, c.payload), FAIR_SHARE, amounts_bytes(c.all))) {
        c.payload = c.graph = 0;
        c.heaviest = c.element;
        c.flags &= (unsigned)(retention_group(r, c.element)->flags | GROUP_EXCEPTION);
    }
    /* Nobody looks for a module's own bookkeeping. */
    if (!c.payload && retention_group(r, c.element)->flags & GROUP_MODULE) c.heaviest = c.element;
    if (c.payload && !c.graph) c.graph = retention_child_by_edge(r, c.payload, EDGE_GRAPH);
    return c;
}

bool contents_are_scalars(const struct contents *c)
{
    const struct rec_group *payload = retention_group(c->r, c->payload);
    return c->payload && payload->own.shown_bytes <= sizeof(double) * payload->count;
}

bool contents_are_models(const struct contents *c)
{
    uint64_t trained = c->all->parameter_bytes + c->all->gradient_bytes + c->all->state_bytes;
    bool has_modules = c->flags & (GROUP_MODULE | GROUP_OPTIMIZER | GROUP_PARAMETER) ||
                       (!c->element && paths_is_module_table(c->r, c->holder->vertex));
    return has_modules && trained && 2 * trained >= c->all->tensor_bytes;
}

bool contents_lead_through(const struct contents *c, const char *type)
{
    for (uint32_t at = c->heaviest; at >= c->holder->vertex && at; at = retention_parent(c->r, at))
        if (str_is(retention_type(c->r, at), type)) return true;
    return false;
}

bool contents_lie_in(const struct contents *c, const char *type)
{
    for (uint32_t at = c->holder->vertex; at; at = retention_parent(c->r, at))
        if (str_is(retention_type(c->r, at), type)) return true;
    return false;
}

bool contents_are_joined(const struct evidence *e, const struct rec_group *group)
{
    const char *op = str_after_last(trace_string(e->trace, group->made_op), ':');
    /* Batches of unequal length are padded into a new tensor. */
    return group->flags & GROUP_TENSOR && (str_is(op, "cat") || str_is(op, "concat") || str_is(op, "new_full"));
}

enum message_kind contents_owners_remedy(const struct contents *c)
{
    static const struct {
        const char *type_ending, *attribute;
        enum message_kind remedy;
    } owners[] = {
        {"PoolExecutor", "_work_queue", REMEDY_LIMIT_BACKLOG},
        {"PoolExecutor", "_pending_work_items", REMEDY_LIMIT_BACKLOG},
        {"Pool", "_cache", REMEDY_LIMIT_TASKS},
        {"Pool", "_taskqueue", REMEDY_LIMIT_TASKS},
        {"IMapIterator", "_items", REMEDY_MAP_IN_PARTS},
        {"IMapIterator", "_unsorted", REMEDY_MAP_IN_PARTS},
        {"IMapUnorderedIterator", "_items", REMEDY_MAP_IN_PARTS},
        {"Logger", "handlers", REMEDY_REMOVE_HANDLERS},
        {"Manager", "loggerDict", REMEDY_SHARE_LOGGER},
        {"EventLoop", "_scheduled", REMEDY_CANCEL_TIMERS},
        {"PruningContainer", "_pruning_methods", REMEDY_MAKE_PRUNING_PERMANENT},
        {"ParametrizationList", "_modules", REMEDY_PARAMETRIZE_ONCE},
        {"DynamicLayer", "keys", REMEDY_RENEW_CACHE},
        {"DynamicLayer", "values", REMEDY_RENEW_CACHE},
        {"KeyDictionary", "data", REMEDY_FREE_WEAK_KEYS},
        {"EvalLoopContainer", "tensors", REMEDY_REDUCE_LOGITS},
        {"EvalLoopContainer", "arrays", REMEDY_REDUCE_LOGITS},
    };
    uint32_t at = c->holder->vertex;
    if (retention_group(c->r, at)->edge == EDGE_INNER) at = retention_parent(c->r, at);
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        if (str_is(retention_label(c->r, at), owners[i].attribute) &&
            str_ends(retention_type(c->r, retention_parent(c->r, at)), owners[i].type_ending))
            return owners[i].remedy;
    return MESSAGE_NONE;
}

bool contents_grow(const struct contents *c)
{
    return trend_grows(c->holder->trend) && !c->holder->bound;
}

const struct message *contents_graphs(const struct evidence *e, const struct contents *c)
{
    uint64_t tensors = REACHES(c->all->tensor_bytes, NOTABLE_SHARE, amounts_bytes(c->all)) ? c->all->tensor_bytes : 0;
    return message_new(e->arena, MESSAGE(GRAPH_SUMMARY, .size = tensors, .count = c->all->nodes));
}

/* The nearest object above the holder whose class has a method for letting go. */
static const char *release_of(const struct evidence *e, const struct contents *c)
{
    uint32_t at = c->holder->vertex;
    for (int steps = 0; at && steps < 3; steps++, at = retention_parent(c->r, at)) {
        const char *method = trace_string(e->trace, retention_group(c->r, at)->release);
        if (str_is(retention_type(c->r, at), "_lru_cache_wrapper")) method = "cache_clear";
        if (method[0] && paths_is_code(c->r, at)) return say(e, "%s.%s()", paths_full(c->r, at), method);
    }
    return NULL;
}

struct finding *contents_finding(const struct evidence *e, const struct contents *c, struct message what,
                                 uint32_t target)
{
    if (!what.name) what.name = c->name;
    what.bytes = c->holder->bytes;
    what.rate = c->holder->rate;
    struct finding *finding = finding_add(e, what);
    if (finding->severity == SEVERITY_LEAK && !contents_grow(c)) finding->severity = SEVERITY_WASTE;
    finding->bytes_per_step = contents_grow(c) ? c->holder->rate : 0;
    finding->device = evidence_device(e, c->device);
    if (paths_is_code(c->r, c->holder->vertex)) finding->reach = say(e, "%s", paths_full(c->r, c->holder->vertex));
    finding->release = release_of(e, c);
    const struct rec_group *root = retention_group(c->r, retention_root(c->r, c->holder->vertex));
    finding->is_in_library_call =
        root->edge == EDGE_LOCAL && root->flags & GROUP_CONTAINER && !(root->flags & GROUP_NAMED);
    finding->allocated_at = evidence_location(e, c->made_site);
    finding_trace_holders(e, finding, c->r, c->holder->vertex, target ? target : c->heaviest);
    return finding;
}

bool contents_are_attributes(const struct evidence *e, const struct contents *c)
{
    uint64_t attribute_key, site = lines_that_writes(e, c->holder->key, &attribute_key);
    uint32_t attribute = site ? retention_find(c->r, attribute_key) : 0;
    struct location at = evidence_location(e, site);
    /* What a constructor stores is what the element is for, so keeping the element is what keeps it. */
    return attribute && attribute == c->payload && at.file && !str_is(at.function, "__init__") &&
           !str_is(at.function, "__post_init__") &&
           retention_group(c->r, retention_parent(c->r, attribute))->flags & GROUP_MODULE;
}

void contents_blame(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    if (contents_are_attributes(e, c))
        lines_keep_at(e, finding, lines_that_writes(e, c->holder->key, &(uint64_t){0}));
    else
        lines_blame(e, finding, c->r, c->holder->vertex, c->made_site);
}

/* The part of the stored value that becomes the payload, following the path from the element down. */
static struct span narrow(const struct contents *c, struct span value)
{
    uint32_t steps[4], count = 0;
    for (uint32_t at = c->payload; at != c->element && at != c->holder->vertex; at = retention_parent(c->r, at)) {
        if (!at || count == COUNT_OF(steps)) return (struct span){0};
        steps[count++] = at;
    }
    while (count && value.start) {
        uint32_t at = steps[--count];
        const char *label = retention_label(c->r, at);
        bool by_position = retention_group(c->r, at)->edge == EDGE_INDEX && *value.start == '(';
        value = by_position ? source_item(value, strtoul(label, NULL, 10), NULL) : source_item(value, 0, label);
    }
    return value;
}

void contents_advise_call(const struct evidence *e, const struct contents *c, struct finding *finding,
                          enum message_kind remedy, const char *method)
{
    const char *statement = lines_statement(e, &finding->kept_at), *name = paths_last_name(c->r, c->holder->vertex);
    struct store_parts parts = rewrite_find_store(statement, name);
    /* Only where the statement stores into the holder is its value the element. `log = log + more` stores many. */
    bool is_whole_container = retention_group(c->r, c->holder->vertex)->flags & GROUP_CONTAINER &&
                              parts.kind != STORE_NONE && parts.target.end[-1] != ']';
    bool stores_element = parts.kind == STORE_CALL || (source_has_word(parts.target, name) && !is_whole_container);
    const char *fixed = stores_element ? rewrite_call_on(e->arena, statement, narrow(c, parts.value), method) : NULL;
    const char *path = c->payload ? paths_short(c->r, c->payload) : c->name;
    finding_advise(e, finding, MESSAGE(remedy, .name = path, .type = method, .code = fixed));
}
