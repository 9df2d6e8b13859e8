/* cycles.c: memory that no name reaches. It is `graph-cycle` where a graph holds itself, and `cycle-uncollected` where
 * plain objects do and the collector is late. */
#include "diagnose/causes/rule.h"

#include "diagnose/keepers.h"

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
    uint64_t file = defined->package_file ? defined->package_file : defined->file;
    struct location hook = defined->package_file ? libraries_line(e, site).at : evidence_location(e, site);
    if (!hook.file) return hook;
    struct store_parts made = source_split_store(source_body(hook.statement));
    const char *name = made.kind == STORE_ASSIGN && !strstr(hook.statement, "register")
                           ? arena_copy(e->arena, made.target.start, (size_t)span_length(made.target))
                       : str_starts(hook.code, "def ") || hook.code[0] == '@' ? hook.function
                                                                              : "";
    for (uint64_t n = 0; name[0] && n < LOOP_BODY_LINES; n++) {
        struct location at = evidence_line(e, file, hook.line + n, 0);
        if (at.file && strstr(at.code, "register") && source_find_word(at.statement, name)) return at;
    }
    return hook;
}

static void move_to_registration(const struct evidence *e, struct finding *finding, uint64_t site)
{
    *(finding->kept_in.at.file ? &finding->kept_in.at : &finding->kept_at) = registration_of(e, site);
}

/* The line that was seen to make the bound methods or partials that the orphans hang from, or 0. */
static uint64_t callbacks_made_at(const struct evidence *e, const struct orphans *o)
{
    uint64_t key = retention_group(o->r, o->root)->key, attribute, site = lines_that_writes(e, key, &attribute);
    return attribute == key ? site : 0;
}

/* Where a package's function is defined, no line of the user's is running. Their call is the one that made the data. */
static void keep_at_definition(const struct evidence *e, struct finding *finding, uint64_t site, uint64_t made_site)
{
    lines_keep_at(e, finding, site);
    if (!trace_site(e->trace, site)->file && trace_site(e->trace, made_site)->file)
        finding->kept_at = evidence_location(e, made_site);
}

static uint32_t find_on_cycle(const struct orphans *o, uint64_t flags, enum edge edge)
{
    for (uint32_t at = o->closer ? o->closer : o->root; at; at = retention_parent(o->r, at)) {
        const struct rec_group *group = retention_group(o->r, at);
        if (flags ? group->flags & flags : group->edge == edge) return at;
    }
    return 0;
}

static struct finding *add_orphans(const struct evidence *e, const struct orphans *o, const struct contents *c,
                                   struct message what)
{
    what.type = retention_type(o->r, o->root);
    what.count = retention_group(o->r, o->root)->count;
    what.step = o->r->census->head.step;
    return contents_finding(e, c, what, o->closer);
}

/* The owner's attributes on the way round the cycle, as in `box.data`. NULL if it leaves by none. */
static const char *attribute_on_cycle(const struct evidence *e, const struct orphans *o, uint32_t owner)
{
    const char *path = NULL;
    for (uint32_t at = o->closer; at != owner; at = retention_parent(o->r, at)) {
        if (!at) return NULL;
        const char *label = retention_label(o->r, at);
        bool is_attribute = retention_group(o->r, at)->edge == EDGE_ATTRIBUTE;
        path = !is_attribute ? NULL : path ? say(e, "%s.%s", label, path) : label;
    }
    return path;
}

static void report_graph_cycle(const struct evidence *e, const struct orphans *o, const struct contents *c)
{
    uint32_t grad = find_on_cycle(o, 0, EDGE_GRAD), context = find_on_cycle(o, GROUP_CONTEXT, 0);
    uint64_t hook = retention_group(o->r, find_on_cycle(o, GROUP_FUNCTION, 0))->code_site;
    if (!hook) hook = callbacks_made_at(e, o);
    /* Beside its hooks and its ctx, only what a pack hook has returned leads from a node to a Python object. */
    struct location made = evidence_location(e, c->made_site), pack = keepers_pack_hook(e, &made);
    bool is_packed = pack.file && !str_is(retention_type(o->r, o->root), "OrderedDict");
    uint64_t attribute, site = lines_that_writes(e, retention_group(o->r, o->root)->key, &attribute);
    struct message what = {hook        ? FINDING_HOOK_CYCLE
                           : context   ? FINDING_CONTEXT_CYCLE
                           : grad      ? FINDING_GRADIENT_CYCLE
                           : is_packed ? FINDING_PACKED_CYCLE
                                       : FINDING_GRAPH_CYCLE};
    what.name = context ? attribute_on_cycle(e, o, context) : NULL;
    if (!what.name) what.name = retention_label(o->r, o->closer)[0] ? retention_label(o->r, o->closer) : "output";
    uint32_t graph = context || grad ? retention_child_by_edge(o->r, context ? context : grad, EDGE_GRAPH) : c->graph;
    uint64_t head_site = retention_group(o->r, graph)->head_site;
    struct finding *finding = add_orphans(e, o, c, what);
    finding->is_structural = true;
    if (what.kind == FINDING_CONTEXT_CYCLE && strchr(what.name, '.'))
        finding_advise(e, finding, MESSAGE(REMEDY_NARROW_CONTEXT));
    if (hook) {
        keep_at_definition(e, finding, hook, head_site);
        move_to_registration(e, finding, hook);
    } else if (what.kind == FINDING_GRADIENT_CYCLE) {
        finding->kept_at = evidence_location(e, head_site);
        finding->kept_in = libraries_line_with(e, head_site, "create_graph");
    } else if (site || (context && retention_label(o->r, o->closer)[0])) {
        lines_keep_at(e, finding, site ? site : head_site);
    } else {
        finding->line_is_inferred = what.kind == FINDING_PACKED_CYCLE;
        finding->kept_at = finding->line_is_inferred ? pack : evidence_location(e, head_site);
    }
    finding_detail(e, finding, MESSAGE(contents_grow(c) ? DETAIL_CYCLE_THROUGH_NODES : DETAIL_COLLECTOR_COUNTS));
}

static void report_garbage(const struct evidence *e, const struct orphans *o, const struct contents *c)
{
    uint32_t function = find_on_cycle(o, GROUP_FUNCTION, 0), frame = find_on_cycle(o, GROUP_FRAME, 0);
    uint64_t attribute, site = lines_that_writes(e, retention_group(o->r, o->root)->key, &attribute);
    if (!site) site = retention_group(o->r, function ? function : frame)->code_site;
    struct message what = {function && !attribute ? FINDING_GARBAGE_CLOSURES : FINDING_GARBAGE,
                           .part = evidence_location(e, site).function, .flag = site != 0};
    struct finding *finding = add_orphans(e, o, c, what);
    finding->is_structural = true;
    keep_at_definition(e, finding, site, c->made_site);
    finding->line_is_inferred = !site;
    finding_detail(e, finding, MESSAGE(DETAIL_COLLECTOR_COUNTS, .flag = contents_grow(c)));
}

/* Where callbacks are given to native code. */
struct handover {
    struct location at; /* without a file if the orphans are no callbacks */
    uint64_t site;      /* at which they are made, if that is where to look */
    bool was_seen;
};

static struct handover find_handover(const struct evidence *e, const struct orphans *o)
{
    const struct rec_group *root = retention_group(o->r, o->root);
    const char *name = str_after_last(retention_label(o->r, o->root), '.');
    uint64_t seen = callbacks_made_at(e, o), site = seen ? seen : root->flags & GROUP_FUNCTION ? root->code_site : 0;
    if (seen || name[0] == '<' || trace_site(e->trace, site)->package_file)
        return (struct handover){registration_of(e, site), site, seen != 0};
    return (struct handover){name[0] ? lines_that_hands_over(e, name) : (struct location){0}};
}

static bool is_of_hooks(const struct handover *handover)
{
    return handover->at.file && strstr(handover->at.statement, "hook(");
}

static void report_callbacks(const struct evidence *e, const struct orphans *o, const struct contents *c,
                             const struct handover *handover, enum cause cause)
{
    const char *name = str_after_last(retention_label(o->r, o->root), '.');
    bool is_at_exit = strstr(handover->at.statement, "atexit");
    struct finding *finding = add_orphans(
        e, o, c,
        MESSAGE(FINDING_CALLBACKS, .part = name[0] ? name : retention_type(o->r, o->root), .flag = is_at_exit));
    finding->cause = is_of_hooks(handover) ? CAUSE_HOOKS_PILED : cause;
    const char *path = finding->holders[0];
    if (is_at_exit && str_starts(path, NATIVE_ROOT))
        finding->holders[0] = say(e, "(held by atexit)%s", path + strlen(NATIVE_ROOT));
    finding->kept_at = handover->at;
    finding->line_is_inferred = !handover->was_seen;
    if (!handover->site) return;
    keep_at_definition(e, finding, handover->site, c->made_site);
    move_to_registration(e, finding, handover->site);
}

static void report_native_references(const struct evidence *e, const struct orphans *o, const struct contents *c,
                                     enum cause cause)
{
    bool are_tensors = retention_group(o->r, o->root)->flags & GROUP_TENSOR;
    struct location made = evidence_location(e, c->made_site);
    struct location compiler = evidence_location(e, are_tensors ? lines_that_compiles(e) : 0);
    struct location autocast = are_tensors ? keepers_autocast(e, &made) : (struct location){0};
    struct finding *finding = add_orphans(e, o, c,
                                          MESSAGE(compiler.file   ? FINDING_SCRIPT_CONSTANTS
                                                  : autocast.file ? FINDING_AUTOCAST_CACHE
                                                                  : FINDING_NATIVE_REFERENCES));
    finding->cause = cause;
    finding->kept_at = compiler.file ? compiler : autocast.file ? autocast : made;
    finding->line_is_inferred = finding->kept_at.file != NULL;
}

/* Whether the heaps have fallen by so much of the rise that the collector is seen to keep up with it. */
static bool is_sawtooth(double heap_fall, struct trend rise)
{
    return REACHES(heap_fall, LARGE_SHARE, rise.risen);
}

static double report_orphans(const struct evidence *e, const struct orphans *o, double heap_fall)
{
    const struct amounts *all = &o->r->subtree[o->root];
    uint64_t bytes = amounts_bytes(all);
    bool is_garbage = retention_group(o->r, o->root)->edge == EDGE_GARBAGE,
         are_tensors = EXCEEDS(all->tensor_bytes, LARGE_SHARE, bytes);
    /* A ctx that holds its own output looks as if C++ held it, and the collector may free it all the same. */
    bool may_be_collected = is_garbage || o->closer;
    enum total total = are_tensors ? TOTAL_HIDDEN_TENSORS : TOTAL_HIDDEN_HEAP;
    struct trend rise = evidence_trend(e, total, 0);
    double fall = fmax(series_largest_fall(evidence_total(e, total)),
                       may_be_collected && are_tensors ? evidence_tensor_teeth(e) : 0);
    bool is_collected = is_garbage && !are_tensors && !all->nodes && is_sawtooth(heap_fall, rise);
    double rate = rise.rate * (are_tensors ? (double)bytes / (double)all->tensor_bytes : 1);
    /* A group of tuples or dicts also has the libraries' own, which do not grow. */
    double in_all = evidence_trend(e, TOTAL_IN_USE, 0).rate;
    if (are_tensors && in_all > 0) rate = fmin(rate, fmax(in_all, rise.rate));
    double seen_for = (double)o->r->census->head.step - fmax(rise.onset - WARM_UP_STEPS, 0);
    bool grows = !is_collected && (trend_grows(rise) || (trend_goes_on(rise) && o->closer)) && fall < rise.risen / 2 &&
                 rate >= LEAST_LEAK_RATE && EXCEEDS(o->bytes, FAIR_SHARE, rate * seen_for);
    bool wastes = may_be_collected && bytes >= LEAST_WASTE_BYTES && REACHES(fall, LARGE_SHARE, bytes) &&
                  (!are_tensors || REACHES(bytes, CLEAR_SHARE, e->own_peak));
    if (!grows && !wastes) return 0;
    /* Hooks of nodes and callbacks of weak references come with the items of many a leak, and go with its cure. */
    if (!may_be_collected && !are_tensors && !all->nodes && !REACHES(rate, NOTABLE_SHARE, diagnosis_found_rate(e->out)))
        return rate;

    struct holder holder = {.r = o->r,
                            .vertex = o->root,
                            .trend.shape = grows ? SHAPE_GROWING : SHAPE_CYCLIC,
                            .bytes = bytes,
                            .rate = rate};
    struct contents c = contents_of(&holder);
    bool through_graph = find_on_cycle(o, GROUP_CONTEXT, 0) || find_on_cycle(o, 0, EDGE_GRAPH) ||
                         (o->closer && retention_group(o->r, o->root)->flags & GROUP_TENSOR && all->nodes);
    /* A ctx may also be one of several plain objects that refer to each other. */
    const struct rec_group *closer = retention_group(o->r, o->closer);
    if (is_garbage && !grows && o->closer && !(closer->flags & GROUP_TENSOR) && !find_on_cycle(o, 0, EDGE_GRAPH))
        through_graph = false;
    struct handover handover = is_garbage ? (struct handover){0} : find_handover(e, o);
    /* What a callback keeps may have history, as a trainer's last loss does, without being a cycle. */
    bool is_registered = handover.at.file && !is_of_hooks(&handover);
    enum cause cause = contents_are_models(&c) ? CAUSE_MODELS_KEPT
                       : are_tensors           ? CAUSE_TENSORS_STORED
                                               : CAUSE_OBJECTS_STORED;
    if (all->nodes && (through_graph || (!is_garbage && !is_registered)))
        report_graph_cycle(e, o, &c);
    else if (is_garbage)
        report_garbage(e, o, &c);
    else if (handover.at.file)
        report_callbacks(e, o, &c, &handover, cause);
    else
        report_native_references(e, o, &c, cause);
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
    struct trend rise = evidence_trend(e, TOTAL_HIDDEN_HEAP, 0);
    if (rise.rate <= 0) rise = evidence_trend(e, TOTAL_IN_USE, 0);
    if (rise.rate <= 0) return 0;
    /* A census sees only a part of the garbage: not what an extension's objects own, and seldom the top of a tooth. */
    bool rises_with_it = REACHES(series_slope(e->arena, garbage).median, CLEAR_SHARE, rise.rate) &&
                         REACHES(heap_fall, CLEAR_SHARE, rise.risen);
    bool is_mostly_teeth = REACHES(most, GARBAGE_SHARE, heap_fall) && is_sawtooth(heap_fall, rise);
    if (!rises_with_it && !is_mostly_teeth) return 0;
    finding_add(e, MESSAGE(FINDING_OLD_GARBAGE, .bytes = to_u64(rise.risen)));
    return rise.rate;
}

void cause_cycles(const struct evidence *e, struct rises *rises)
{
    struct orphans held = find_orphans(e, EDGE_NATIVE), garbage = find_orphans(e, EDGE_GARBAGE);
    vec_each (holder, &rises->holders)
        if (holder->hidden_tensor_rate && held.r && retention_group(held.r, held.root)->flags & GROUP_TENSOR)
            held = (struct orphans){0};
    const struct orphans *larger = held.bytes > garbage.bytes ? &held : &garbage;
    size_t others = e->out->findings.count;
    /* The heaps are read at far more steps than have a census, so no tooth slips between. */
    double heap_fall = series_largest_fall(evidence_total(e, TOTAL_HEAPS));
    double explained = larger->r && larger->bytes >= LEAST_LEAK_BYTES ? report_orphans(e, larger, heap_fall) : 0;
    rises->cycle_rate = e->out->findings.count > others ? explained : explain_old_garbage(e, heap_fall);
}
