/* stored.c: data that is simply kept: tensors, numbers, other objects. Only the user knows whether all of it is needed,
 * so the fixes here are suggestions. */
#include "diagnose/causes/causes.h"

#include "diagnose/lines.h"

static bool passes_through(const struct contents *c, const char *type)
{
    for (uint32_t at = c->holder->vertex; at; at = retention_parent(c->r, at))
        if (str_is(retention_type(c->r, at), type)) return true;
    return false;
}

/* Where the container belongs to a library, its usual cure is known. */
static void suggest_limit(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    const char *element = retention_type(c->r, c->element);
    if (c->holder->is_value) {
        finding->fix = say(e, "cut `%s` back to the part that is still read", c->name);
    } else if (passes_through(c, "cycle")) {
        finding->fix = "itertools.chain.from_iterable(itertools.repeat(loader))";
        finding->fix_reason = "in place of itertools.cycle(loader), which saves every item of its first pass";
    } else if (passes_through(c, "_lru_cache_wrapper")) {
        finding->fix = say(e, "give the cache of `%s` a maxsize", c->name);
    } else if (passes_through(c, "Queue")) {
        finding->fix = "queue.Queue(maxsize=...)";
        finding->fix_reason = "the producer then waits for the consumer";
    } else if (str_starts(element, "FigureManager")) {
        finding->fix = "plt.close(fig)";
        finding->fix_reason = "once it is saved: pyplot keeps every figure until then";
    } else {
        finding->fix = say(e, "empty or reset `%s` once its contents are used, or bound it", c->name);
        finding->fix_reason = "if all of it is needed, reduce it as you go or write it to disk";
    }
}

static struct finding *stored(const struct evidence *e, const struct contents *c, const char *cause, const char *things)
{
    struct finding *finding = contents_finding(e, c, cause, c->payload);
    const struct rec_group *group = retention_group(c->r, c->holder->vertex);
    contents_blame(e, c, finding);
    if (c->holder->is_value) {
        finding->title = say(e, "`%s` is replaced by a larger one again and again", c->name);
        finding->remark = "the new value contains all of the old";
        finding_fact(e, finding, "holds", "%s", BYTES(finding->bytes));
    } else {
        finding->title = say(e, "`%s` keeps more and more %s", c->name, things);
        finding->remark = "this adds to it, and nothing takes as much out";
        finding_fact(e, finding, "holds", "%s in %s items", BYTES(finding->bytes),
                     COUNT(group->length ? group->length : group->fanout));
    }
    suggest_limit(e, c, finding);
    return finding;
}

struct finding *cause_tensors_stored(const struct evidence *e, const struct contents *c)
{
    bool are_tensors = c->payload ? retention_group(c->r, c->payload)->flags & GROUP_TENSOR
                                  : 2 * c->all->tensor_bytes > c->holder->bytes;
    const struct rec_census *head = &c->r->census->head;
    /* An array that was made from a batch keeps that batch's mapping too. */
    bool are_shared =
        c->all->shared_bytes && 2 * c->all->shared_bytes >= c->all->tensor_bytes && head->descriptor_limit;
    if (!are_shared || !(are_tensors || c->holder->handles.risen))
        return are_tensors ? stored(e, c, "tensors-stored", "tensors") : NULL;
    struct finding *finding = stored(e, c, "shared-memory-kept", "batches in shared memory");
    finding->handles = c->holder->handles;
    finding_fact(e, finding, "limits", "%s of %s file descriptors are open, and %s of /dev/shm's %s is in use",
                 COUNT(head->descriptors), COUNT(head->descriptor_limit), BYTES(head->shm_used), BYTES(head->shm_size));
    finding_fact(e, finding, "why",
                 "each tensor from a loader's worker keeps its mapping and a descriptor; a .clone() keeps neither");
    return finding;
}

struct finding *cause_numbers_stored(const struct evidence *e, const struct contents *c)
{
    if (c->payload || 8 * c->all->number_bytes < c->holder->bytes || 8 * c->all->array_bytes > c->holder->bytes)
        return NULL;
    if (c->holder->rate >= LEAST_NUMBERS_RATE || c->holder->handles.risen)
        return stored(e, c, "objects-stored", c->holder->handles.risen ? "objects" : "Python numbers");
    struct finding *finding = contents_finding(e, c, "numbers-stored", c->holder->vertex);
    finding->severity = SEVERITY_NOTE;
    finding->title = say(e, "`%s` collects Python numbers: %s so far, %s a step", c->name, BYTES(finding->bytes),
                         BYTES(c->holder->rate));
    finding->kept_at = evidence_location(e, lines_that_adds(e, c->holder->key));
    return finding;
}

struct finding *cause_objects_stored(const struct evidence *e, const struct contents *c)
{
    const char *type = retention_type(c->r, c->element);
    bool is_plain = !c->element || retention_group(c->r, c->element)->flags & GROUP_CONTAINER;
    const char *things =
        is_plain || str_is(type, "ndarray") ? (c->payload ? "NumPy arrays" : "objects") : say(e, "%s objects", type);
    return stored(e, c, "objects-stored", things);
}

/* An exception, a closure or a generator keeps whatever was in scope. The object is the fault, not the tensors. */
struct finding *cause_objects_that_capture(const struct evidence *e, const struct contents *c)
{
    if (c->holder->is_value || !(c->flags & (GROUP_EXCEPTION | GROUP_FRAME | GROUP_FUNCTION))) return NULL;
    bool is_exception = c->flags & GROUP_EXCEPTION;
    struct finding *finding = stored(e, c, "objects-stored",
                                     is_exception ? "exceptions, each with the frames that it passed through"
                                     : c->flags & GROUP_FRAME ? "frames, each with its local variables"
                                                              : "functions, each with the variables that it captured");
    if (is_exception) {
        finding_fact(e, finding, "why",
                     "an exception keeps its traceback, and that keeps every local of the failed call");
        finding->fix = "store str(error) in place of the exception";
    } else {
        finding->fix = "store the values that are needed, not the function or frame that can reach them";
    }
    finding->fix_reason = NULL;
    return finding;
}
