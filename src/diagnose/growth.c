#include "diagnose/growth.h"

#include "diagnose/bounds.h"
#include "diagnose/causes/rule.h"
#include "diagnose/overlaps.h"
#include "diagnose/oversized.h"
#include "diagnose/remade.h"
#include "diagnose/transfers.h"
#include "diagnose/trees.h"
#include "diagnose/usage.h"

/* The last rule takes any holder. */
struct finding *growth_classify(const struct evidence *e, const struct contents *c)
{
    struct finding *finding = NULL;
#define HOLDER_RULE(rule)                                                                                              \
    if (!finding) finding = rule(e, c);
#include "diagnose/wording/catalogue.def"
    return finding;
}

static bool stands(const struct finding *finding, const struct holder *holder)
{
    if (finding->severity == SEVERITY_NOTE) return trend_grows(holder->trend) && holder->bytes >= LEAST_NOTE_BYTES;
    if (finding->severity == SEVERITY_WASTE)
        return finding->is_structural && holder->risen >= LEAST_RISE_BYTES && holder->trend.last_gain > WARM_UP_STEPS &&
               (holder->trend.shape == SHAPE_CYCLIC ? holder->trend.period >= SURE_GAINS
                                                    : holder->trend.gains >= SURE_GAINS);
    if (holder->handles.risen) return true;
    return holder->rate >= (finding->is_structural ? LEAST_STRUCTURAL_RATE : LEAST_LEAK_RATE) &&
           holder->rate * (holder->trend.last_seen - holder->trend.onset) >= LEAST_LEAK_BYTES;
}

/* A list that an unfinished run has only ever added to may be emptied at the end of the epoch. */
static bool is_too_early_to_tell(const struct evidence *e, const struct finding *finding, const struct holder *holder)
{
    /* A worker has no epochs of its own: it is replaced at their end, or keeps what it has. */
    bool is_worker_stopped = ending_is_by_caulk(e->out->ended) && e->trace->process.role == ROLE_WORKER;
    bool is_cut_short = e->out->ended != ENDED_EXIT && e->out->ended != ENDED_OUT_OF_MEMORY && !is_worker_stopped;
    /* A server has no end of its own. */
    bool is_servers_end = e->out->ended == ENDED_SIGNAL || e->out->ended == ENDED_DETACHED;
    if (e->out->growth.requests_per_step > 0 && is_servers_end) is_cut_short = false;
    bool has_outer_loop = holder->r->census->head.outer_turn != 0;
    bool has_lasted = has_outer_loop ? holder->outer_turns >= 2 : e->steps >= STEPS_FOR_ANY_EPOCH;
    return finding->severity == SEVERITY_LEAK && !finding->is_structural && is_cut_short && !has_lasted;
}

static bool is_same_fault(const struct finding *a, const struct finding *b)
{
    if (a->severity > b->severity || !a->kept_at.file || !b->kept_at.file) return false;
    /* One call, such as trainer.fit(), may run many packages. */
    if (a->kept_in.at.file && b->kept_in.at.file && !str_is(a->kept_in.package, b->kept_in.package)) return false;
    bool is_same_cause = a->cause == b->cause;
    bool is_minor = a->severity == SEVERITY_LEAK && !REACHES(b->bytes, FAIR_SHARE, a->bytes);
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
            earlier->kept_in = last->kept_in;
            earlier->remedy = *finding_remedy(last);
            earlier->line_is_inferred = false;
        }
        if (!earlier->handles.risen) earlier->handles = last->handles;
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

static void explain_unfit_bound(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    const struct holder *holder = c->holder;
    uint64_t room = bounds_room(e, (struct sighting){holder->r, holder->vertex});
    uint64_t whole = holders_bytes_with(holder, holder->unfit_bound);
    finding_detail(e, finding,
                   MESSAGE(DETAIL_BOUND_TOO_LARGE, .limit = holder->unfit_bound, .size = room, .whole = whole));
    /* A graph is the fault at any bound, and a cache has its own advice. */
    if (cause_is_graph(finding->cause) || finding->cause == CAUSE_STORAGE_PINNED || finding->remedy.kind) return;
    uint64_t most = to_u64((double)holder->unfit_bound * (double)room / (double)max_u64(whole, 1));
    finding_advise(
        e, finding,
        MESSAGE(REMEDY_LOWER_BOUND, .name = c->name, .count = most, .flag = !str_is(finding->device, "cpu")));
}

static void judge_holder(const struct evidence *e, const struct holders *holders, const struct holder *holder,
                         bool structure_only)
{
    struct contents c = contents_of(holder);
    if (is_model_under_construction(e, &c)) return;
    enum remade remade = remade_judge(e, holders, &c);
    if (remade == REMADE_LARGER && !structure_only)
        verdict_doubt(e->out, MESSAGE(DOUBT_REMADE_LARGER, .name = c.name, .size = holder->bytes));
    if (remade) return;
    struct finding *finding = growth_classify(e, &c);
    if (!stands(finding, holder) || (structure_only && !finding->is_structural)) {
        e->out->findings.count--;
        if (!structure_only && (!trend_grows(holder->trend) || holder->bound)) cause_bounded_rise(e, &c);
        return;
    }
    if (holder->handles.risen && !finding->handles.risen) finding_count_handles(e, finding, &holder->handles);
    if (holder->unfit_bound) explain_unfit_bound(e, &c, finding);
    if (evidence_is_cut(holder->r, holder->vertex)) finding_detail(e, finding, oversized_whole(holder));
    finding->step = holder->r->census->head.step;
    if (is_too_early_to_tell(e, finding, holder)) {
        finding->severity = SEVERITY_NOTE;
        finding->is_suspect = true;
        enum message_kind doubt = holder->r->census->head.outer_turn ? DOUBT_OUTER_LOOP : DOUBT_MAY_BE_EMPTIED;
        verdict_doubt(e->out, MESSAGE(doubt, .name = c.name, .limit = STEPS_FOR_ANY_EPOCH));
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
    vec_each (holder, holders) {
        if (!trend_goes_on(holder->trend)) continue;
        const struct amounts *all = &holder->r->subtree[holder->vertex];
        if (retention_group(holder->r, holder->vertex)->flags & GROUP_BEYOND)
            beyond += holder->rate * heap_share(holder);
        shells += holder->rate * (double)(all->node_bytes + all->object_bytes) / (double)holder->bytes;
        uint64_t members = max_u64(2, retention_group(holder->r, holder->vertex)->length);
        if (!owner && trend_grows(holder->trend) && 2 * all->opaque_objects >= members) owner = holder;
    }
    struct trend rise = evidence_trend(e, TOTAL_HIDDEN_HEAP, beyond);
    if (rise.rate <= 0) return beyond;
    if (owner && trend_grows(rise) && rise.rate > UNSEEN_SHARE * shells) {
        owner->bytes += to_u64((double)owner->bytes * rise.rate / fmax(owner->rate, 1));
        owner->rate += rise.rate;
        return beyond + rise.rate;
    }
    double share = shells > 0 ? fmin(rise.rate / shells, UNSEEN_SHARE) : 0;
    vec_each (holder, holders) {
        if (!trend_grows(holder->trend)) continue;
        const struct amounts *all = &holder->r->subtree[holder->vertex];
        double more = share * (double)(all->node_bytes + all->object_bytes);
        holder->rate *= 1 + more / (double)holder->bytes;
        holder->bytes += to_u64(more);
    }
    return beyond + share * shells;
}

/* How many of PyTorch's objects that refer to tensors from C++ lie beneath the holder. */
static uint64_t count_tensor_owners(const struct holder *holder)
{
    static const char *const types[] = {"Work", "Future", "ScriptModule", "ScriptObject", "Reducer", "PyRRef"};
    uint64_t count = 0;
    for (uint32_t v = holder->vertex; v < holder->r->size; v++) {
        const struct rec_group *group = retention_group(holder->r, v);
        if (!retention_is_within(holder->r, v, holder->vertex)) continue;
        /* As one in oneDNN's layout, which has no storage. */
        if (group->flags & GROUP_TENSOR && !group->own.shown_bytes && !holder->r->subtree[v].storages)
            count += group->count;
        for (size_t i = 0; i < COUNT_OF(types) && group->flags & GROUP_OPAQUE; i++)
            if (str_is(retention_type(holder->r, v), types[i])) count += group->count;
    }
    return count;
}

/* Tensors that no census reaches go to a holder that gains such objects. */
static void weigh_hidden_tensors(const struct evidence *e, struct holders *holders)
{
    struct trend rise = evidence_trend(e, TOTAL_HIDDEN_TENSORS, 0);
    struct holder *owner = NULL;
    vec_each (holder, holders) {
        if (!trend_grows(rise) || !trend_grows(holder->trend)) continue;
        if (retention_group(holder->r, holder->vertex)->flags & GROUP_BEYOND)
            rise.rate -= holder->rate * (1 - heap_share(holder));
        if (!owner && count_tensor_owners(holder) >= MANY_ITEMS) owner = holder;
    }
    if (!owner || rise.rate < LEAST_NATIVE_RATE) return;
    owner->bytes += to_u64(rise.rate * fmax(0, (double)owner->r->census->head.step - owner->trend.onset));
    owner->rate += owner->hidden_tensor_rate = rise.rate;
}

static void judge_holders(const struct evidence *e, const struct holders *holders, bool structure_only)
{
    vec_each (holder, holders)
        if (holder->trend.shape != SHAPE_FLAT) judge_holder(e, holders, holder, structure_only);
}

void growth_judge(const struct evidence *e)
{
    struct rises rises = {.holders = holders_find(e)};
    transfers_settle(e, &rises.holders);
    overlaps_resolve(e, &rises.holders);
    trees_add(e, &rises.holders);
    oversized_add(e, &rises.holders);
    rises.hidden_rate = weigh_against_totals(e, &rises.holders);
    weigh_hidden_tensors(e, &rises.holders);
    rises.beyond = beyond_measure(e, &rises.holders);
    judge_holders(e, &rises.holders, false);
#define TOTALS_RULE(rule) rule(e, &rises);
#include "diagnose/wording/catalogue.def"
    usage_set_rates(e, &rises.holders, rises.beyond.bytes.rate);
}

void growth_judge_later_loop(const struct evidence *e)
{
    struct holders holders = holders_find(e);
    transfers_settle(e, &holders);
    overlaps_resolve(e, &holders);
    weigh_against_totals(e, &holders);
    /* What a final evaluation gathers ends with it, and counts only if it is much of what the job needs. */
    struct trend rise = evidence_trend(e, TOTAL_IN_USE, 0);
    judge_holders(e, &holders, rise.risen < HUGE_BYTES || !REACHES(rise.risen, MAIN_SHARE, e->own_peak));
    if (e->out->growth.bytes_per_step <= 0) usage_set_rates(e, &holders, 0);
    /* A loop that was cut short may have had no end. */
    if (e->out->ended != ENDED_EXIT && trend_grows(rise) && rise.rate >= LEAST_LEAK_RATE && rise.risen >= LARGE_BYTES)
        verdict_doubt(e->out, MESSAGE(DOUBT_LATER_LOOP, .size = to_u64(rise.risen)));
}
