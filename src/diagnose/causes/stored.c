/* stored.c: data that is simply kept: tensors, numbers, other objects. Only the user knows whether all of it is needed,
 * so the fixes here are suggestions. */
#include "diagnose/causes/rule.h"
#include "diagnose/links.h"
#include "diagnose/pools.h"
#include "diagnose/trees.h"

static bool are_futures(const struct contents *c, uint32_t vertex)
{
    return str_is(retention_type(c->r, vertex), "Future") || str_is(retention_type(c->r, vertex), "Task");
}

/* Where the container belongs to a library, its usual cure is known. */
static enum message_kind known_remedy(const struct evidence *e, const struct contents *c, const struct finding *finding)
{
    if (contents_owners_remedy(c)) return contents_owners_remedy(c);
    if (contents_lie_in(c, "cycle")) return REMEDY_REPEAT_LOADER;
    if (contents_lie_in(c, "_tee")) return REMEDY_DROP_TEE_BRANCH;
    if (contents_lie_in(c, "_PredictionLoop")) return REMEDY_RETURN_NO_PREDICTIONS;
    if (contents_lie_in(c, "_lru_cache_wrapper")) return REMEDY_BOUND_CACHE;
    if (contents_lie_in(c, "Queue") || contents_lie_in(c, "SimpleQueue")) return REMEDY_BOUND_QUEUE;
    if (str_is(c->name, "weakref.finalize._registry")) return REMEDY_FREE_FINALIZER;
    if (are_futures(c, c->holder->vertex) || are_futures(c, c->element)) return REMEDY_DROP_FUTURES;
    if (str_is(retention_type(c->r, c->element), "method")) return REMEDY_REMOVE_CALLBACKS;
    if (str_is(retention_type(c->r, c->element), "_ResultMetric")) return REMEDY_LOG_ONE_NAME;
    if (finding->release && finding->kept_in.at.file && str_is(finding->kept_in.package, "torchmetrics") &&
        !lines_that_calls(e, "reset", &finding->kept_at).file)
        return REMEDY_RESET_METRIC;
    if (finding->kept_at.file && strstr(finding->kept_at.statement, "state_dict()")) return REMEDY_KEEP_BEST_WEIGHTS;
    return str_starts(retention_type(c->r, c->element), "FigureManager") ? REMEDY_CLOSE_FIGURES : MESSAGE_NONE;
}

/* A table of what is under way has a line that removes entries, and emptying it would lose the live ones. */
static void advise(const struct evidence *e, const struct contents *c, struct finding *finding, const char *name)
{
    struct message remedy = {known_remedy(e, c, finding), .name = name, .part = finding->release,
                             .flag = contents_lead_through(c, "Context")};
    if (remedy.kind == REMEDY_KEEP_BEST_WEIGHTS) remedy.flag = c->device;
    const char *type = retention_type(c->r, c->holder->vertex);
    bool is_table = str_is(type, "dict") || str_is(type, "defaultdict") || str_is(type, "set");
    struct location removal = is_table && !remedy.kind && finding->what.kind != FINDING_TASKS
                                  ? lines_that_removes(e, paths_last_name(c->r, c->holder->vertex), &finding->kept_at)
                                  : (struct location){0};
    if (removal.file) remedy = MESSAGE(REMEDY_ALWAYS_REMOVE, .name = name, .at = location_name(e->arena, &removal));
    finding_advise(e, finding, remedy);
}

/* The holder is many objects that were there all along, and one after the other gets a new attribute or key. */
static bool gains_attributes(const struct contents *c)
{
    const struct rec_group *objects = retention_group(c->r, c->holder->vertex);
    uint64_t edge = retention_group(c->r, c->payload)->edge;
    return c->payload && c->payload == c->element && (edge == EDGE_ATTRIBUTE || edge == EDGE_ENTRY) &&
           objects->count >= MANY_ITEMS && !are_futures(c, c->holder->vertex);
}

/* A dense one has the size of its tensor, however often it is added to. */
static bool has_sparse_gradient(const struct contents *c)
{
    return c->holder->is_value && EXCEEDS(c->all->gradient_bytes, MOST, c->holder->risen) &&
           2 * c->all->gradient_bytes != c->all->tensor_bytes;
}

/* After `x = cache.update(new)`, the variable is the shortest way to what the cache keeps and makes longer. Returns the
 * cache's name for it, or NULL. */
static const char *name_in_callee(const struct evidence *e, const struct contents *c)
{
    const struct census *census = c->r->census;
    struct location made = evidence_location(e, c->made_site);
    if (!c->holder->is_value || retention_parent(c->r, c->holder->vertex) || !made.file) return NULL;
    for (const struct rec_link *link = census->links; link < census->links + census->head.links; link++) {
        const char *name = trace_string(e->trace, link->label);
        if (link->to + 1 != c->holder->vertex || !name[0]) continue;
        struct store_parts store = rewrite_find_store(lines_statement(e, &made), name);
        if (!source_has_word(store.target, name) || !source_has_word(store.value, name)) continue;
        return say(e, "%s%s%s", paths_short(c->r, (uint32_t)link->from + 1), link->edge == EDGE_ATTRIBUTE ? "." : " → ",
                   name);
    }
    return NULL;
}

static void blame_callee(const struct evidence *e, const struct contents *c, struct finding *finding, const char *name)
{
    const char *variable = finding->holders[0];
    finding->holders[0] = name;
    finding_add_holder(e, finding, variable);
    finding->reach = NULL;
    lines_keep_at(e, finding, c->made_site);
    finding->line_is_inferred = true;
}

/* A step makes the state, but the fault is with the line that makes new parameters: the state's keys. */
static void blame_new_parameters(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    uint32_t state = c->holder->vertex, keys = retention_child_by_edge(c->r, state, EDGE_KEY);
    if (!keys || !(retention_group(c->r, retention_parent(c->r, state))->flags & GROUP_OPTIMIZER)) return;
    uint64_t site = retention_group(c->r, keys)->made_site;
    finding_advise(e, finding, MESSAGE(REMEDY_FORGET_PARAMETERS, .name = c->name));
    if (!site) return;
    finding->allocated_at = evidence_location(e, site);
    /* A trainer's one call says nothing. */
    if (!trace_site(e->trace, lines_that_adds(e, c->holder->key))->package_file &&
        !trace_site(e->trace, c->made_site)->package_file)
        return;
    finding->kept_at = finding->allocated_at;
    finding->kept_in = (struct library_line){0};
    finding->line_is_inferred = true;
}

static struct finding *stored(const struct evidence *e, const struct contents *c, enum message_kind kind,
                              const char *type)
{
    const struct rec_group *group = retention_group(c->r, c->holder->vertex);
    struct message what = {c->holder->is_value ? FINDING_LARGER_VALUE : kind, .type = type,
                           .count = group->length ? group->length : group->fanout};
    /* Futures that were all made at once gain their results one by one. */
    what.name =
        are_futures(c, c->holder->vertex) ? paths_short(c->r, retention_parent(c->r, c->holder->vertex)) : c->name;
    if (are_futures(c, c->holder->vertex)) what.count = c->all->storages;
    if (contents_owners_remedy(c) == REMEDY_CANCEL_TIMERS) what.name = "asyncio.get_running_loop()._scheduled";
    if (c->holder->is_tree) what.count = trees_count(c->r, c->holder->vertex, c->payload ? c->payload : c->element);
    if (kind == FINDING_HANDLE_OWNERS) what.part = handles_name(&c->holder->handles);
    if (c->holder->is_value) what.flag = !(group->flags & GROUP_TENSOR) || contents_are_joined(e, group);
    if (has_sparse_gradient(c)) what.kind = FINDING_SPARSE_GRADIENT;
    if (gains_attributes(c))
        what = MESSAGE(FINDING_ATTRIBUTES, .part = paths_last_name(c->r, c->payload),
                       .count = retention_group(c->r, c->payload)->count);
    const char *in_callee = name_in_callee(e, c);
    if (in_callee) what.name = in_callee;
    struct finding *finding = contents_finding(e, c, what, kind == FINDING_HANDLE_OWNERS ? c->element : c->payload);
    finding->cause = catalogue_row(kind)->cause;
    if (in_callee)
        blame_callee(e, c, finding, in_callee);
    else
        contents_blame(e, c, finding);
    if (!c->holder->is_value && what.kind != FINDING_ATTRIBUTES) advise(e, c, finding, what.name);
    if (c->holder->is_value && str_is(paths_last_name(c->r, c->holder->vertex), "momentum_buffer"))
        finding_advise(e, finding, MESSAGE(REMEDY_SPARSE_MOMENTUM));
    if (c->holder->is_value && contents_owners_remedy(c))
        finding_advise(e, finding, MESSAGE(contents_owners_remedy(c)));
    blame_new_parameters(e, c, finding);
    pools_blame(e, c, finding);
    links_explain(e, c, finding);
    if (c->holder->hidden_tensor_rate) finding_detail(e, finding, MESSAGE(DETAIL_TENSORS_INSIDE));
    return finding;
}

static struct finding *shared_batches(const struct evidence *e, const struct contents *c)
{
    const struct rec_census *head = &c->r->census->head;
    struct finding *finding = stored(e, c, FINDING_SHARED_BATCHES, NULL);
    finding->handles = c->holder->handles;
    finding_detail(e, finding,
                   MESSAGE(DETAIL_SHARED_LIMITS, .count = head->descriptors, .limit = head->descriptor_limit,
                           .size = head->shm_used, .whole = head->shm_size));
    finding_detail(e, finding, MESSAGE(DETAIL_WORKERS_TENSORS));
    return finding;
}

static struct finding *handle_owners(const struct evidence *e, const struct contents *c)
{
    struct finding *finding = stored(e, c, FINDING_HANDLE_OWNERS, NULL);
    uint64_t opened_at = lines_that_opens(e, c->holder->handles.kind);
    if (opened_at) finding_detail(e, finding, MESSAGE(DETAIL_OPENED, .at = evidence_where(e, opened_at)));
    return finding;
}

static struct finding *numbers(const struct evidence *e, const struct contents *c)
{
    if (c->holder->rate >= LEAST_LOOSE_RATE) return stored(e, c, FINDING_MANY_NUMBERS, NULL);
    struct finding *note = contents_finding(e, c, MESSAGE(FINDING_NUMBERS), c->holder->vertex);
    lines_keep_at(e, note, lines_that_adds(e, c->holder->key));
    return note;
}

struct finding *cause_data_stored(const struct evidence *e, const struct contents *c)
{
    bool are_tensors = c->payload ? retention_group(c->r, c->payload)->flags & GROUP_TENSOR
                                  : 2 * c->all->tensor_bytes > c->holder->bytes;
    /* An array that was made from a batch keeps that batch's mapping too. */
    bool are_shared =
        c->all->shared_bytes && 2 * c->all->shared_bytes >= c->all->tensor_bytes && c->r->census->head.descriptor_limit;
    if (are_shared && (are_tensors || c->holder->handles.risen)) return shared_batches(e, c);
    if (are_tensors) return stored(e, c, FINDING_TENSORS, NULL);
    if (c->holder->handles.risen) return handle_owners(e, c);
    if (!c->payload && REACHES(c->all->number_bytes, FAIR_SHARE, c->holder->bytes) &&
        !EXCEEDS(c->all->array_bytes, FAIR_SHARE, c->holder->bytes))
        return numbers(e, c);
    const char *type = retention_type(c->r, c->element);
    bool is_plain =
        !c->element || retention_group(c->r, c->element)->flags & GROUP_CONTAINER || str_is(type, "ndarray");
    return stored(e, c, is_plain && c->payload ? FINDING_ARRAYS : FINDING_OBJECTS, is_plain ? NULL : type);
}

/* An exception, a closure or a generator keeps whatever was in scope. The object is the fault, not the tensors. */
struct finding *cause_objects_that_capture(const struct evidence *e, const struct contents *c)
{
    if (c->holder->is_value || !(c->flags & (GROUP_EXCEPTION | GROUP_FRAME | GROUP_FUNCTION))) return NULL;
    enum message_kind kind = c->flags & GROUP_EXCEPTION              ? FINDING_EXCEPTIONS
                             : contents_lead_through(c, "coroutine") ? FINDING_TASKS
                             : c->flags & GROUP_FRAME                ? FINDING_FRAMES
                                                                     : FINDING_FUNCTIONS;
    struct finding *finding = stored(e, c, kind, NULL);
    /* A queue's bound or a cache's would only limit how many such objects there are. */
    if (finding->remedy.kind != REMEDY_ALWAYS_REMOVE && !contents_owners_remedy(c)) finding->remedy = finding->what;
    if (kind == FINDING_EXCEPTIONS) finding_detail(e, finding, MESSAGE(DETAIL_TRACEBACK));
    return finding;
}
