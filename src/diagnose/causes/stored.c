/* stored.c: data that is simply kept: tensors, numbers, other objects. Only the user knows whether all of it is needed,
 * so the fixes here are suggestions. */
#include "diagnose/causes/rule.h"

static bool passes_through(const struct contents *c, const char *type)
{
    for (uint32_t at = c->holder->vertex; at; at = retention_parent(c->r, at))
        if (str_is(retention_type(c->r, at), type)) return true;
    return false;
}

static bool are_futures(const struct contents *c, uint32_t vertex)
{
    return str_is(retention_type(c->r, vertex), "Future") || str_is(retention_type(c->r, vertex), "Task");
}

/* Where the container belongs to a library, its usual cure is known. */
static enum message_kind known_remedy(const struct contents *c)
{
    if (passes_through(c, "cycle")) return REMEDY_REPEAT_LOADER;
    if (passes_through(c, "_lru_cache_wrapper")) return REMEDY_BOUND_CACHE;
    if (passes_through(c, "Queue")) return REMEDY_BOUND_QUEUE;
    if (str_is(c->name, "weakref.finalize._registry")) return REMEDY_FREE_FINALIZER;
    if (are_futures(c, c->holder->vertex) || are_futures(c, c->element)) return REMEDY_DROP_FUTURES;
    return str_starts(retention_type(c->r, c->element), "FigureManager") ? REMEDY_CLOSE_FIGURES : MESSAGE_NONE;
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
    struct finding *finding = contents_finding(e, c, what, c->payload);
    finding->cause = catalogue_row(kind)->cause;
    contents_blame(e, c, finding);
    if (!c->holder->is_value) finding_advise(e, finding, MESSAGE(known_remedy(c), .name = what.name));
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

static struct finding *numbers(const struct evidence *e, const struct contents *c)
{
    if (c->holder->handles.risen) return stored(e, c, FINDING_OBJECTS, NULL);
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
    finding->remedy = finding->what;
    if (kind == FINDING_EXCEPTIONS) finding_detail(e, finding, MESSAGE(DETAIL_TRACEBACK));
    return finding;
}
