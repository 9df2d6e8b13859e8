#include "diagnose/judge.h"

#include <math.h>

#include "diagnose/causes/causes.h"
#include "diagnose/doubts.h"
#include "diagnose/floors.h"

enum { LEAST_LEAK_BYTES = 16000, LEAST_WASTE_BYTES = 500000, STEPS_FOR_ANY_EPOCH = 2000 };

static struct finding *classify(const struct evidence *e, const struct contents *c)
{
    static holder_rule *const rules[] = {cause_hooks_piled,    cause_models_kept,    cause_objects_that_capture,
                                         cause_graph_chained,  cause_graph_stored,   cause_storage_pinned,
                                         cause_tensors_stored, cause_numbers_stored, cause_objects_stored};
    struct finding *finding = NULL;
    for (size_t i = 0; !finding; i++) finding = rules[i](e, c);
    return finding;
}

static bool stands(const struct finding *finding, const struct holder *holder)
{
    if (finding->severity == SEVERITY_NOTE) return holder->shape == SHAPE_GROWING && holder->bytes >= 100 * KB;
    if (finding->severity == SEVERITY_WASTE)
        return finding->is_structural && holder->risen >= LEAST_WASTE_BYTES &&
               holder->course.last_rise > WARM_UP_STEPS &&
               (holder->shape == SHAPE_CYCLIC ? holder->course.longest_climb >= 4 : holder->course.rises >= 4);
    if (holder->handles.risen) return true;
    return holder->rate >= (finding->is_structural ? LEAST_STRUCTURAL_RATE : LEAST_LEAK_RATE) &&
           holder->rate * (holder->course.last_seen - holder->course.climb_start) >= LEAST_LEAK_BYTES;
}

/* A list that an unfinished run has only ever added to may be emptied at the end of the epoch. */
static bool is_too_early_to_tell(const struct evidence *e, const struct finding *finding, const struct holder *holder)
{
    /* A worker has no epochs of its own: it is replaced at their end, or keeps what it has. */
    bool is_worker_stopped = e->out->ended == ENDED_STOPPED && e->trace->process.role == ROLE_WORKER;
    bool is_cut_short = e->out->ended != ENDED_EXIT && e->out->ended != ENDED_OUT_OF_MEMORY && !is_worker_stopped;
    bool has_outer_loop = holder->r->census->head.outer_turn != 0;
    bool has_lasted = has_outer_loop ? holder->outer_turns >= 2 : e->steps >= STEPS_FOR_ANY_EPOCH;
    return finding->severity == SEVERITY_LEAK && !finding->is_structural && is_cut_short && !has_lasted;
}

static bool is_same_fault(const struct finding *a, const struct finding *b)
{
    if (a->severity > b->severity || !a->kept_at.file || !b->kept_at.file) return false;
    bool is_same_cause = str_is(a->cause, b->cause), is_minor = a->severity == SEVERITY_LEAK && 8 * b->bytes < a->bytes;
    if (str_is(a->kept_at.file, b->kept_at.file) && a->kept_at.line == b->kept_at.line)
        return is_same_cause || is_minor;
    /* Only so many holders are followed. The rest are known by where their memory was made. */
    return is_same_cause && a->line_is_inferred != b->line_is_inferred && a->allocated_at.file &&
           b->allocated_at.file && str_is(a->allocated_at.file, b->allocated_at.file) &&
           a->allocated_at.line == b->allocated_at.line;
}

/* One line often fills several holders: each layer's buffer, or a model's list and its optimizer's. */
static void merge_last(const struct evidence *e)
{
    struct finding *last = vec_last(&e->out->findings);
    for (struct finding *earlier = e->out->findings.at; earlier < last; earlier++) {
        if (!is_same_fault(earlier, last)) continue;
        earlier->bytes += last->bytes;
        earlier->bytes_per_step += last->bytes_per_step;
        earlier->more_holders++;
        if (earlier->line_is_inferred && !last->line_is_inferred) {
            earlier->kept_at = last->kept_at;
            earlier->fix = last->fix;
            earlier->line_is_inferred = false;
        }
        if (last->holder_count) finding_add_holder(e, earlier, last->holders[0]);
        e->out->findings.count--;
        return;
    }
}

/* A loop that makes parameters and calls no module is building the model. */
static bool is_model_under_construction(const struct evidence *e, const struct contents *c)
{
    if (e->clock < CLOCK_FIRST_LOOP || 2 * c->all->parameter_bytes <= c->all->tensor_bytes) return false;
    vec_each (anatomy, &e->trace->anatomies) {
        const struct rec_part *parts = trace_parts(e->trace, anatomy);
        for (uint64_t i = 0; i < anatomy->parts && anatomy->clock == e->clock && anatomy->kind == ANATOMY_STEP; i++)
            if (parts[i].module) return false;
    }
    return true;
}

static void judge_holder(const struct evidence *e, const struct holder *holder, bool structure_only)
{
    struct contents c = contents_of(holder);
    if (is_model_under_construction(e, &c)) return;
    struct finding *finding = classify(e, &c);
    if (!stands(finding, holder) || (structure_only && !finding->is_structural)) {
        e->out->findings.count--;
        if (!structure_only && (holder->shape != SHAPE_GROWING || holder->bound)) cause_bounded_rise(e, &c);
        return;
    }
    if (holder->handles.risen && !finding->handles.risen) handles_describe(e, finding, &holder->handles);
    finding->step = holder->r->census->head.step;
    if (is_too_early_to_tell(e, finding, holder)) {
        finding->severity = SEVERITY_NOTE;
        finding->is_suspect = true;
        finding->title = say(e, "a suspect: %s (%s a step)", finding->title, BYTES(holder->rate));
        doubts_add(e, holder->r->census->head.outer_turn
                          ? say(e,
                                "`%s` is growing, but the run did not last two turns of its outer loop, and it may be "
                                "emptied there",
                                c.name)
                          : say(e, "`%s` is growing, but may yet be emptied; run to the end, or for %s steps", c.name,
                                COUNT(STEPS_FOR_ANY_EPOCH)));
    }
    merge_last(e);
}

static double heap_share(const struct holder *holder)
{
    const struct amounts *all = &holder->r->subtree[holder->vertex];
    return holder->bytes ? 1 - (double)all->tensor_bytes / (double)holder->bytes : 0;
}

/* A census sees a node's own block but not each small one that it points to, and nothing of what an extension's object
 * owns. malloc's totals do see those, so what they show beyond the census goes to the holders of such things, as far
 * as that is plausible. Returns the bytes a step of that hidden memory which the holders now explain. */
static double weigh_against_totals(const struct evidence *e, struct holders *holders)
{
    double beyond = 0, shells = 0;
    struct holder *owner = NULL;
    for (struct holder *holder = holders->at; holder < holders->at + holders->count; holder++) {
        if (holder->shape != SHAPE_GROWING && holder->shape != SHAPE_SLOWING) continue;
        const struct amounts *all = &holder->r->subtree[holder->vertex];
        if (retention_group(holder->r, holder->vertex)->flags & GROUP_BEYOND)
            beyond += holder->rate * heap_share(holder);
        shells += holder->rate * (double)(all->node_bytes + all->object_bytes) / (double)holder->bytes;
        uint64_t members = max_u64(2, retention_group(holder->r, holder->vertex)->length);
        if (!owner && holder->shape == SHAPE_GROWING && 2 * all->opaque_objects >= members) owner = holder;
    }
    struct rise rise = floors_rise(e, TOTAL_HIDDEN_HEAP, beyond);
    if (rise.rate <= 0) return beyond;
    if (owner && rise.lasts && rise.rate > 0.6 * shells) {
        owner->bytes += to_u64((double)owner->bytes * rise.rate / fmax(owner->rate, 1));
        owner->rate += rise.rate;
        return beyond + rise.rate;
    }
    double share = shells > 0 ? fmin(rise.rate / shells, 0.6) : 0;
    for (struct holder *holder = holders->at; holder < holders->at + holders->count; holder++) {
        if (holder->shape != SHAPE_GROWING) continue;
        const struct amounts *all = &holder->r->subtree[holder->vertex];
        double more = share * (double)(all->node_bytes + all->object_bytes);
        holder->rate *= 1 + more / (double)holder->bytes;
        holder->bytes += to_u64(more);
    }
    return beyond + share * shells;
}

static void set_rates(const struct evidence *e, const struct holders *holders, double beyond_ledger)
{
    double explained = 0, found = 0, onset = INFINITY;
    bool leaks = false;
    vec_each (finding, &e->out->findings) {
        found += finding->bytes_per_step;
        leaks = leaks || finding->severity == SEVERITY_LEAK;
        if (!str_is(finding->cause, "heap-fragmented") && !str_is(finding->cause, "unexplained"))
            explained += finding->bytes_per_step;
    }
    if (!leaks) return;
    /* The total is measured on its own, from where the main leak began and the last cache was full. */
    double settled = WARM_UP_STEPS;
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++) {
        if (holder->shape == SHAPE_GROWING && isinf(onset) && holder->rate >= explained / 4)
            onset = holder->course.climb_start;
        if (holder->shape == SHAPE_LEVELLED && holder->course.last_rise < 0.8 * (double)e->steps &&
            (double)holder->risen > explained * (double)e->steps / 50)
            settled = fmax(settled, holder->course.last_rise + 1);
    }
    if (isinf(onset)) onset = floors_rise(e, TOTAL_IN_USE, 0).onset;
    double start = fmax(settled, onset + ((double)e->steps - onset) / 8);
    struct growth *growth = &e->out->growth;
    struct series in_use = series_from(floors_series(e, TOTAL_IN_USE), start);
    growth->bytes_per_step = in_use.count < 2 ? found : fmax(0, series_floor_slope(e->arena, in_use)) + beyond_ledger;
    if (2 * beyond_ledger > growth->bytes_per_step) growth->chart_count = 0;
    growth->resident_per_step =
        fmax(0, series_floor_slope(e->arena, series_from(floors_series(e, TOTAL_RESIDENT), start)));
    growth->unexplained_per_step = fmax(0, growth->bytes_per_step - explained);
    floors_carry_on(e);
}

static void judge_holders(const struct evidence *e, const struct holders *holders, bool structure_only)
{
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++)
        if (holder->shape != SHAPE_FLAT) judge_holder(e, holder, structure_only);
}

void judge_growth(const struct evidence *e)
{
    struct holders holders = holders_find(e);
    double explained = weigh_against_totals(e, &holders);
    struct beyond beyond = beyond_measure(e, &holders);
    judge_holders(e, &holders, false);
    double in_cycles = cause_cycles(e);
    cause_native_growth(e, &holders, explained + in_cycles);
    cause_unexplained(e, &holders, in_cycles);
    cause_heap_fragmented(e, &holders);
    cause_beyond_ledger(e, &beyond);
    set_rates(e, &holders, beyond.bytes.rate);
    doubts_find(e, &holders);
}

void judge_structure(const struct evidence *e)
{
    struct holders holders = holders_find(e);
    weigh_against_totals(e, &holders);
    judge_holders(e, &holders, true);
    if (e->out->growth.bytes_per_step <= 0) set_rates(e, &holders, 0);
    /* What a final evaluation gathers ends with it. A loop that was cut short may have had no end. */
    struct rise rise = floors_rise(e, TOTAL_IN_USE, 0);
    if (e->out->ended != ENDED_EXIT && rise.lasts && rise.rate >= LEAST_LEAK_RATE && rise.bytes >= 4 * MB)
        doubts_add(e,
                   say(e,
                       "memory rose by %s in a loop after the training, which had not ended; run to the end, or call "
                       "caulk.step() in that loop",
                       BYTES(rise.bytes)));
}
