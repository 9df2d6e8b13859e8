#include "diagnose/diagnosis.h"

#include "diagnose/anatomy.h"
#include "diagnose/causes/causes.h"
#include "diagnose/floors.h"
#include "diagnose/judge.h"
#include "diagnose/clocks.h"
#include "diagnose/ending.h"
#include "diagnose/outside.h"
#include "diagnose/snapshot.h"

static void set_process(struct diagnosis *out, const struct trace *trace)
{
    out->process = process_of(&out->arena, &trace->process, trace_string(trace, trace->process.host));
    out->start_us = out->end_us = trace->process.started_us;
    if (trace->samples.count) out->end_us += vec_last(&trace->samples)->time_us;
}

static void list_blind_spots(const struct evidence *e, const struct rec_end *launcher)
{
    if (e->trace->unread_bytes)
        (void)vec_add(&e->out->blind_spots, "a trace breaks off, so the rest of that run is missing: it could not be "
                                            "written (a full disk?), or it has been cut or damaged since");
    else if (e->out->ended == ENDED_EXIT && ending_is_missing(e->trace, launcher))
        (void)vec_add(&e->out->blind_spots, "a trace stops before its program did, so the rest of that run is missing: "
                                            "it could not be written, or the program left by exec or from native code");
    vec_each (spot, &e->trace->blind_spots)
        (void)vec_add(&e->out->blind_spots, say(e, "%s", trace_string(e->trace, spot->text)));
    size_t whole = 0;
    EACH_CENSUS (r, e) whole += !(r->census->head.flags & CENSUS_PARTIAL);
    if (e->census_count && !whole)
        (void)vec_add(&e->out->blind_spots,
                      "the heap is too large to walk within the time allowed, so only part of it was seen");
}

static void set_verdict(const struct evidence *e)
{
    struct diagnosis *out = e->out;
    vec_each (finding, &out->findings)
        if (finding->severity == SEVERITY_LEAK) out->verdict = VERDICT_GROWING;
    if (out->verdict == VERDICT_GROWING) {
        out->reason = NULL;
        return;
    }
    if (!e->trace->process.torch && !out->blind_spots.count)
        out->reason = e->trace->ends.count || out->ended != ENDED_EXIT
                          ? "the program never imported PyTorch, so it has no steps to compare"
                          : "the trace stops before any import of PyTorch, so it has no steps to compare";
    else if (out->steps < STEPS_FOR_A_VERDICT && out->ended != ENDED_EXIT && out->ended != ENDED_RUNNING &&
             !out->blind_spots.count)
        out->reason = say(e, "the run ended too early to tell whether memory grows; %d steps would do", STEPS_ADVISED);
    else if (!e->steps && !out->blind_spots.count)
        out->reason = "no loop that uses tensors was seen, so there are no steps to compare";
    else if (out->blind_spots.count)
        out->reason = REASON_BLIND_SPOTS;
    else if (e->steps < STEPS_FOR_A_VERDICT)
        out->reason = say(e, "too few steps to tell; %d would do", STEPS_ADVISED);
    else if (diagnosis_died(out) && !out->reason)
        out->reason = REASON_DIED;
    if (out->reason) out->verdict = VERDICT_INCONCLUSIVE;
}

static void judge_later_loops(struct evidence e, const struct stretch *clocks)
{
    for (const struct stretch *clock = clocks + CLOCK_FIRST_LOOP; clock < clocks + MAX_CLOCKS; clock++) {
        if (clock->samples < STEPS_ADVISED || clock->start_us <= clocks[e.clock].end_us) continue;
        struct evidence later = e;
        later.clock = clock->clock;
        later.steps = clock->steps;
        judge_structure(&later);
    }
}

static void apply_rules(struct evidence *e, const struct stretch *clocks)
{
    cause_second_backward(e);
    bool loops_are_steps = !cause_summed_terms(e) && !clocks_ended_before_backward(e);
    clocks_count_steps_by(e, clocks_main(clocks, loops_are_steps));
    floors_summarise(e);
    if (e->steps >= STEPS_FOR_A_VERDICT && e->census_count) judge_growth(e);
    if (loops_are_steps) judge_later_loops(*e, clocks);
    cause_graph_retained(e);
    cause_graph_unused(e);
    cause_storage_pinned_for_good(e);
    cause_left_behind(e);
    cause_worker_copies(e);
    const struct rec_anatomy *peak = anatomy_of_peak(e);
    if (peak && diagnosis_died(e->out)) cause_last_step_kept(e, peak);
    cause_optimizer_state(e);
    cause_gradients_uncleared(e);
    size_t others = e->out->findings.count;
    cause_devices(e);
    for (size_t i = others; i < e->out->findings.count; i++)
        e->out->findings.at[i].is_always_shown = diagnosis_died(e->out);
}

void diagnosis_of_process(struct diagnosis *out, const struct trace *trace, const struct rec_end *launcher)
{
    *out = (struct diagnosis){0};
    if (trace->snapshot) {
        snapshot_diagnose(out, trace);
        return;
    }
    struct arena work = {0};
    struct stretch clocks[MAX_CLOCKS] = {0};
    clocks_measure(trace, clocks);

    struct evidence e = evidence_open(trace, out, &work);

    set_process(out, trace);
    ending_judge(out, trace, launcher);
    list_blind_spots(&e, launcher);
    apply_rules(&e, clocks);
    set_verdict(&e);
    out->surveys = outside_read(out, trace);
    diagnosis_sort(out);
    tables_name_phases(&e);
    const struct rec_anatomy *peak = anatomy_of_peak(&e);
    if (peak) {
        anatomy_describe(&e, peak);
        tables_fill(&e, peak);
        remedies_rank(&e, peak);
    }

    evidence_close(&e);
    arena_free(&work);
}

static int by_cost(const void *a, const void *b)
{
    const struct finding *x = a, *y = b;
    if (x->ended_the_run != y->ended_the_run) return ORDER(y->ended_the_run, x->ended_the_run);
    if (x->severity != y->severity) return ORDER(x->severity, y->severity);
    if (x->is_accepted != y->is_accepted) return ORDER(x->is_accepted, y->is_accepted);
    if (x->severity == SEVERITY_LEAK && x->bytes_per_step != y->bytes_per_step)
        return ORDER(y->bytes_per_step, x->bytes_per_step);
    return x->bytes != y->bytes ? ORDER(y->bytes, x->bytes) : strcmp(x->title, y->title);
}

void diagnosis_sort(struct diagnosis *diagnosis)
{
    vec_sort(&diagnosis->findings, by_cost);
}

static void free_lists(struct diagnosis *diagnosis)
{
    vec_free(&diagnosis->findings);
    vec_free(&diagnosis->blind_spots);
    vec_free(&diagnosis->devices);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    vec_each (member, &diagnosis->members) free_lists(member);
    vec_free(&diagnosis->members);
    free_lists(diagnosis);
    arena_free(&diagnosis->arena);
}
