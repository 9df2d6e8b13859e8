/* cycles.c: memory that no name reaches. It is `graph-cycle` where a graph holds itself, and `cycle-uncollected` where
 * plain objects do and the collector is late. */
#include "diagnose/causes/causes.h"

#include <math.h>

#include "diagnose/floors.h"
#include "diagnose/lines.h"
#include "diagnose/rewrite.h"

struct orphans {
    const struct retention *r;
    uint32_t root;
    uint32_t closer; /* the group that refers back to the root, or 0 */
    uint64_t bytes;
};

static uint32_t closer_of(const struct retention *r, uint32_t root)
{
    uint32_t best = 0;
    for (const struct rec_link *link = r->census->links; link < r->census->links + r->census->head.links; link++) {
        uint32_t from = (uint32_t)link->from + 1, to = (uint32_t)link->to + 1;
        bool to_own_graph = retention_parent(r, to) == root && retention_group(r, to)->edge == EDGE_GRAPH;
        if ((to == root || to_own_graph) && retention_is_within(r, from, root) &&
            (!best || retention_group(r, best)->edge == EDGE_GRAPH))
            best = from;
    }
    return best;
}

/* The heaviest kind of unreachable object that became more numerous than it was in some full census. */
static struct orphans find_orphans(const struct evidence *e, enum edge edge)
{
    struct orphans best = {0};
    EACH_CENSUS (r, e) {
        if (!evidence_is_step(e, r) || !(r->census->head.flags & CENSUS_FULL)) continue;
        for (uint32_t root = r->first_child[0]; root; root = r->next_sibling[root]) {
            const struct rec_group *group = retention_group(r, root);
            /* Imports leave garbage too, but none with tensors in it. */
            uint64_t least = retention_bytes(r, root) - (edge == EDGE_GARBAGE ? r->subtree[root].tensor_bytes : 0);
            if (group->edge != edge) continue;
            EACH_CENSUS (earlier, e) {
                uint32_t before = earlier < r ? retention_find(earlier, group->key) : 0;
                if (before && retention_group(earlier, before)->count < group->count)
                    least = min_u64(least, retention_bytes(earlier, before));
            }
            if (retention_bytes(r, root) - least > best.bytes)
                best = (struct orphans){r, root, 0, retention_bytes(r, root) - least};
        }
    }
    if (best.r) best.closer = closer_of(best.r, best.root);
    return best;
}

/* A hook is defined on one line and registered on a later one, and the registration is what closes the cycle. */
static struct location registration_of(const struct evidence *e, uint64_t site)
{
    const struct rec_site *defined = trace_site(e->trace, site);
    const char *name = trace_string(e->trace, defined->function);
    for (uint64_t line = defined->line; line < defined->line + 40 && name[0] != '<'; line++) {
        struct location at = evidence_line(e, defined->file, line, 0);
        if (at.file && strstr(at.code, "register_") && source_find_word(at.statement, name)) return at;
    }
    return evidence_location(e, site);
}

static uint32_t find_on_cycle(const struct orphans *o, uint64_t flags, enum edge edge)
{
    for (uint32_t at = o->closer ? o->closer : o->root; at; at = retention_parent(o->r, at)) {
        const struct rec_group *group = retention_group(o->r, at);
        if (flags ? group->flags & flags : group->edge == edge) return at;
    }
    return 0;
}

static void word_graph_cycle(const struct evidence *e, const struct orphans *o, const struct contents *c,
                             struct finding *finding)
{
    uint32_t grad = find_on_cycle(o, 0, EDGE_GRAD), function = find_on_cycle(o, GROUP_FUNCTION, 0);
    uint32_t context = find_on_cycle(o, GROUP_CONTEXT, 0);
    uint64_t attribute, written_at = lines_that_writes(e, retention_group(o->r, o->root)->key, &attribute);
    if (function && retention_group(o->r, function)->code_site) {
        finding->title = "a hook refers to the tensor that it is registered on, so each graph holds itself";
        finding->kept_at = registration_of(e, retention_group(o->r, function)->code_site);
        finding->fix = "let the hook capture only detached values, or remove it after the backward pass";
    } else if (context) {
        const char *name =
            o->closer && retention_label(o->r, o->closer)[0] ? retention_label(o->r, o->closer) : "output";
        uint32_t graph = retention_child_by_edge(o->r, context, EDGE_GRAPH);
        finding->title = say(e, "`ctx.%s` holds the custom function's own output, so each graph holds itself", name);
        finding->kept_at = evidence_location(e, written_at ? written_at : retention_group(o->r, graph)->head_site);
        finding->fix = rewrite_is_target(name) ? say(e, "ctx.save_for_backward(%s)", name)
                                               : "save it with ctx.save_for_backward()";
        finding->fix_reason = "and read it from ctx.saved_tensors";
    } else if (grad) {
        finding->title =
            "an input's .grad has a graph that leads back to that input, so each step's graph holds itself";
        finding->kept_at =
            evidence_location(e, retention_group(o->r, retention_child_by_edge(o->r, grad, EDGE_GRAPH))->head_site);
        finding->fix = "torch.autograd.grad(loss, inputs, create_graph=True)";
        finding->fix_reason = "in place of backward(create_graph=True); or set the input's .grad to None after use";
    } else {
        finding->title = "each step's graph holds itself";
        finding->kept_at = evidence_location(e, written_at ? written_at : retention_group(o->r, c->graph)->head_site);
        finding->fix = "detach the tensor that is stored on the way round the cycle";
    }
    finding->remark = "this closes the cycle";
    finding_fact(
        e, finding, "why",
        "no Python variable holds these graphs: the cycle runs through C++, where the collector cannot follow it all");
}

static void word_garbage(const struct evidence *e, const struct orphans *o, const struct contents *c,
                         struct finding *finding)
{
    uint32_t function = find_on_cycle(o, GROUP_FUNCTION, 0), frame = find_on_cycle(o, GROUP_FRAME, 0);
    uint64_t attribute, site = lines_that_writes(e, retention_group(o->r, o->root)->key, &attribute);
    if (!site) site = retention_group(o->r, function ? function : frame)->code_site;
    const char *defined = function ? trace_string(e->trace, trace_site(e->trace, site)->function) : "";
    finding->title = say(e, "%s %s refer to themselves, so what they hold waits for the cycle collector",
                         defined[0] && !attribute ? say(e, "`%s`", defined) : retention_type(o->r, o->root),
                         defined[0] && !attribute ? "closures" : "objects");
    finding->kept_at = evidence_location(e, site ? site : c->made_site);
    finding->line_is_inferred = !site;
    finding->remark = site ? "this is part of the cycle" : NULL;
    finding_fact(e, finding, "why", "the collector runs by the number of objects, not by their size%s",
                 finding->severity == SEVERITY_LEAK ? ", and it freed none of these during the run" : "");
    finding->fix = "break the cycle: clear the back reference when done, or make it a weakref";
    if (function && !attribute)
        finding->fix = "use a loop, or a function at module level, in place of the inner function";
    finding->fix_reason = "gc.collect() every few steps also works, at a cost in time";
}

/* Whether the heaps have fallen by so much of the rise that the collector is seen to keep up with it. */
static bool is_sawtooth(double heap_fall, struct rise rise)
{
    return 4 * heap_fall >= rise.bytes;
}

static double report_orphans(const struct evidence *e, const struct orphans *o, double heap_fall)
{
    const struct amounts *all = &o->r->subtree[o->root];
    uint64_t bytes = amounts_bytes(all);
    bool is_garbage = retention_group(o->r, o->root)->edge == EDGE_GARBAGE, are_tensors = 4 * all->tensor_bytes > bytes;
    enum total total = are_tensors ? TOTAL_HIDDEN_TENSORS : TOTAL_HIDDEN_HEAP;
    struct rise rise = floors_rise(e, total, 0);
    double fall = fmax(floors_largest_fall(e, total), is_garbage && are_tensors ? floors_tensor_teeth(e) : 0);
    bool is_collected = is_garbage && !are_tensors && !all->nodes && is_sawtooth(heap_fall, rise);
    double rate = rise.rate * (are_tensors ? (double)bytes / (double)all->tensor_bytes : 1);
    double seen_for = (double)o->r->census->head.step - fmax(rise.onset - WARM_UP_STEPS, 0);
    bool grows = !is_collected && (rise.lasts || (rise.goes_on && o->closer)) && fall < rise.bytes / 2 &&
                 rate >= LEAST_LEAK_RATE && 8 * (double)o->bytes > rate * seen_for;
    bool wastes =
        is_garbage && bytes >= 8 * MB && fall >= (double)bytes / 4 && (!are_tensors || 5 * bytes >= e->tensor_peak);
    if (!grows && !wastes) return 0;

    struct holder holder = {
        .r = o->r, .vertex = o->root, .shape = grows ? SHAPE_GROWING : SHAPE_CYCLIC, .bytes = bytes, .rate = rate};
    struct contents c = contents_of(&holder);
    bool through_graph = find_on_cycle(o, GROUP_CONTEXT, 0) || find_on_cycle(o, 0, EDGE_GRAPH) ||
                         (o->closer && retention_group(o->r, o->root)->flags & GROUP_TENSOR && all->nodes);
    bool is_graph_cycle = all->nodes && (through_graph || !is_garbage);
    const char *cause = is_graph_cycle ? "graph-cycle"
                        : is_garbage   ? "cycle-uncollected"
                        : are_tensors  ? "tensors-stored"
                                       : "objects-stored";
    struct finding *finding = contents_finding(e, &c, cause, o->closer);
    finding->is_structural = is_graph_cycle || is_garbage;
    finding_fact(e, finding, "holds", "%s at step %s, behind %s %s objects", BYTES(bytes),
                 COUNT(o->r->census->head.step), COUNT(retention_group(o->r, o->root)->count),
                 retention_type(o->r, o->root));
    if (is_graph_cycle) {
        word_graph_cycle(e, o, &c, finding);
    } else if (is_garbage) {
        word_garbage(e, o, &c, finding);
    } else {
        finding->title = say(e, "native code keeps more and more %s objects", retention_type(o->r, o->root));
        finding->fix = "look for the extension that they are passed to: it takes a reference and never drops it";
    }
    return !grows ? 0 : rate * (1 - (double)all->tensor_bytes / (double)bytes);
}

/* Garbage that outlives the young collections waits for a full one, which comes once there is a quarter more of it than
 * of live objects. Until then the floor rises, though the falls show that the collector is at work. */
static double explain_old_garbage(const struct evidence *e, double heap_fall)
{
    struct series garbage = series_make(e->arena, e->census_count);
    double most = 0;
    EACH_CENSUS (r, e) {
        if (!evidence_is_step(e, r) || !(r->census->head.flags & CENSUS_FULL)) continue;
        uint64_t bytes = 0;
        for (uint32_t root = r->first_child[0]; root; root = r->next_sibling[root])
            if (retention_group(r, root)->edge == EDGE_GARBAGE) bytes += retention_bytes(r, root);
        series_add(&garbage, (double)r->census->head.step, (double)bytes);
        most = fmax(most, (double)bytes);
    }
    struct rise rise = floors_rise(e, TOTAL_HIDDEN_HEAP, 0);
    if (rise.rate <= 0) rise = floors_rise(e, TOTAL_IN_USE, 0);
    if (rise.rate <= 0) return 0;
    /* A census sees only a part of the garbage: not what an extension's objects own, and seldom the top of a tooth. */
    bool rises_with_it = garbage.count >= 2 && 5 * series_slope(garbage) >= rise.rate && 5 * heap_fall >= rise.bytes;
    bool is_mostly_teeth = 6 * most >= heap_fall && is_sawtooth(heap_fall, rise);
    if (!rises_with_it && !is_mostly_teeth) return 0;
    struct finding *note = finding_add(e, SEVERITY_NOTE, "cycle-uncollected");
    note->bytes = to_u64(rise.bytes);
    note->title = say(e, "%s of garbage waits for the cycle collector's next full pass", BYTES(rise.bytes));
    return rise.rate;
}

double cause_cycles(const struct evidence *e)
{
    struct orphans held = find_orphans(e, EDGE_NATIVE), garbage = find_orphans(e, EDGE_GARBAGE);
    const struct orphans *larger = held.bytes > garbage.bytes ? &held : &garbage;
    size_t others = e->out->findings.count;
    /* The heaps are read at far more steps than have a census, so no tooth slips between. */
    double heap_fall = floors_largest_fall(e, TOTAL_HEAPS);
    double explained = larger->r && larger->bytes >= 16 * KB ? report_orphans(e, larger, heap_fall) : 0;
    return e->out->findings.count > others ? explained : explain_old_garbage(e, heap_fall);
}
