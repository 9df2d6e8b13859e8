#include "diagnose/diagnosis.h"

#include <signal.h>

#include "diagnose/anatomy.h"
#include "diagnose/causes/causes.h"
#include "diagnose/causes/devices.h"
#include "diagnose/floors.h"
#include "diagnose/judge.h"

enum { MAX_CLOCKS = 128 };

struct stretch {
    uint64_t clock, steps, samples, start_us, end_us;
};

static uint64_t duration(const struct stretch *stretch)
{
    return excess(stretch->end_us, stretch->start_us);
}

static void measure_clocks(const struct trace *trace, struct stretch *clocks)
{
    vec_each (sample, &trace->samples) {
        if (sample->clock >= MAX_CLOCKS) continue;
        struct stretch *clock = &clocks[sample->clock];
        if (!clock->samples++) clock->start_us = sample->time_us;
        clock->clock = sample->clock;
        clock->steps = sample->step;
        clock->end_us = sample->time_us;
    }
}

/* The program's own marks, or training, if there was any to speak of. Otherwise the last loop that ran long enough:
 * those before it set it up. */
static const struct stretch *main_clock(const struct stretch *clocks, bool loops_are_steps)
{
    const struct stretch *training = &clocks[CLOCK_OPTIMIZER], *backward = &clocks[CLOCK_BACKWARD], *loop = NULL;
    if (clocks[CLOCK_MARKED].samples) return &clocks[CLOCK_MARKED];
    if (!training->samples || (backward->samples >= STEPS_FOR_A_VERDICT && backward->end_us > training->end_us &&
                               excess(backward->end_us, training->end_us) > 2 * duration(training)))
        training = backward;
    if (!loops_are_steps) return training;
    for (const struct stretch *clock = clocks + CLOCK_FIRST_LOOP; clock < clocks + MAX_CLOCKS; clock++) {
        bool is_long = clock->samples >= STEPS_FOR_A_VERDICT,
             best_is_long = loop && loop->samples >= STEPS_FOR_A_VERDICT;
        if (!clock->samples || (best_is_long && !is_long)) continue;
        if (!loop || is_long != best_is_long ||
            (clock->end_us > loop->end_us ? 10 * duration(clock) > duration(loop)
                                          : duration(clock) >= 10 * duration(loop)))
            loop = clock;
    }
    if (!training->samples) return loop ? loop : training;
    bool outlasts = loop && loop->samples >= STEPS_FOR_A_VERDICT &&
                    excess(loop->end_us, max_u64(loop->start_us, training->end_us)) > 4 * duration(training);
    return outlasts ? loop : training;
}

/* Evidence enough that SIGKILL was for memory: the last that is known of the process was at its limit. */
static bool was_at_its_limit(const struct trace *trace, const struct rec_end *launcher)
{
    uint64_t resident = launcher->peak_resident;
    if (trace->samples.count) resident = max_u64(resident, vec_last(&trace->samples)->resident);
    if (trace->anatomies.count) resident = max_u64(resident, vec_last(&trace->anatomies)->resident);
    return trace->process.memory_limit && resident >= trace->process.memory_limit / 100 * 93;
}

static void set_ending(struct diagnosis *out, const struct trace *trace, const struct rec_end *launcher)
{
    const struct rec_end *own = trace->ends.count ? vec_last(&trace->ends) : NULL, *end = own;
    bool is_main = trace->process.role == ROLE_MAIN;
    if (launcher && (!own || (is_main && launcher->how == ENDED_SIGNAL && own->how == ENDED_EXIT))) end = launcher;
    if (!end) return;
    /* torchrun ends with an error of its own when a rank is killed. Only workers leave without a word and are well. */
    bool is_lost = end == launcher && !is_main && trace->process.role != ROLE_WORKER && !trace->process.is_forked;
    static const struct rec_end killed = {.how = ENDED_SIGNAL};
    if (is_lost && launcher->how == ENDED_EXIT && launcher->status) end = launcher = &killed;
    out->ended = end->how <= ENDED_STOPPED ? (enum ending)end->how : ENDED_EXIT;
    if (end == launcher && out->ended != ENDED_EXIT) {
        out->signal = launcher->status;
        if ((!out->signal || out->signal == SIGKILL) && was_at_its_limit(trace, launcher))
            out->ended = ENDED_OUT_OF_MEMORY;
        if (out->ended == ENDED_OUT_OF_MEMORY) out->signal = SIGKILL;
    }
    if (own && own->exception) out->exception = arena_printf(&out->arena, "%s", trace_string(trace, own->exception));
}

bool diagnosis_died(const struct diagnosis *diagnosis)
{
    bool is_killed = diagnosis->ended == ENDED_SIGNAL && !diagnosis->exception &&
                     (!diagnosis->signal || diagnosis->signal == SIGKILL);
    return is_killed || diagnosis->ended == ENDED_OUT_OF_MEMORY;
}

static void set_process(struct diagnosis *out, const struct trace *trace)
{
    out->process = process_of(&out->arena, &trace->process, trace_string(trace, trace->process.host));
    out->start_us = out->end_us = trace->process.started_us;
    if (trace->samples.count) out->end_us += vec_last(&trace->samples)->time_us;
}

/* Workers and helpers are often ended without a word. The program itself, or a rank, records its exit. */
static bool lacks_its_ending(const struct trace *trace, const struct rec_end *launcher)
{
    const struct rec_process *process = &trace->process;
    if (trace->ends.count || !process->torch || !launcher || launcher->how != ENDED_EXIT) return false;
    return process->role == ROLE_MAIN ||
           (process->rank && !process->worker && !process->is_forked && trace->backwards.count);
}

static void list_blind_spots(const struct evidence *e, const struct rec_end *launcher)
{
    if (e->trace->unread_bytes)
        (void)vec_add(&e->out->blind_spots, "a trace breaks off, so the rest of that run is missing: it could not be "
                                            "written (a full disk?), or it has been cut or damaged since");
    else if (e->out->ended == ENDED_EXIT && lacks_its_ending(e->trace, launcher))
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
        out->reason = "no growth was found, but not everything could be seen";
    else if (e->steps < STEPS_FOR_A_VERDICT)
        out->reason = say(e, "too few steps to tell; %d would do", STEPS_ADVISED);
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

/* The only backward pass failed without touching any graph that a census had found waiting. */
static bool backward_went_elsewhere(const struct evidence *e)
{
    if (e->out->ended != ENDED_EXCEPTION || e->trace->backwards.count != 1 || e->trace->uses.count) return false;
    vec_each (sample, &e->trace->samples)
        if (sample->clock < CLOCK_FIRST_LOOP) return false;
    return true;
}

/* A training program that is cut short while it sets up, or in a long forward pass, has a loop that only grows. That is
 * no leak: its backward pass had yet to come. */
static bool ended_before_backward(const struct evidence *e)
{
    if (e->out->ended == ENDED_EXIT) return false;
    if (!e->census_count) return true;
    if (backward_went_elsewhere(e)) return false;
    const struct retention *r = &e->retentions[e->census_count - 1];
    if (r->census->head.kind == CENSUS_RELEASE && e->census_count > 1) r--;
    const struct amounts *all = &r->subtree[0];
    vec_each (anatomy, &e->trace->anatomies)
        if (2 * anatomy->evaluation_bytes > all->unused_bytes) return false;
    bool trains = false;
    for (uint32_t v = 1; v < r->size; v++) trains = trains || retention_group(r, v)->flags & GROUP_OPTIMIZER;
    vec_each (source, &e->trace->sources) trains = trains || strstr(trace_string(e->trace, source->text), "backward(");
    /* Loading the data can be what runs out of memory, and that loop is then the one to look at. */
    bool is_setting_up = !e->trace->backwards.count && (all->nodes || e->out->ended != ENDED_OUT_OF_MEMORY);
    return trains && (all->unused_bytes || is_setting_up);
}

static void count_steps_by(struct evidence *e, const struct stretch *clock)
{
    e->clock = clock->clock;
    e->out->steps = e->steps = clock->steps;
    e->out->step_unit = e->clock == CLOCK_OPTIMIZER  ? "optimizer step"
                        : e->clock == CLOCK_BACKWARD ? "backward pass"
                        : e->clock == CLOCK_MARKED   ? "marked step"
                                                     : "loop turn";
}

static void apply_rules(struct evidence *e, const struct stretch *clocks)
{
    cause_second_backward(e);
    bool loops_are_steps = !cause_summed_terms(e) && !ended_before_backward(e);
    count_steps_by(e, main_clock(clocks, loops_are_steps));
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
    cause_gradients_never_cleared(e);
    size_t others = e->out->findings.count;
    cause_devices(e);
    for (size_t i = others; i < e->out->findings.count; i++)
        e->out->findings.at[i].is_always_shown = diagnosis_died(e->out);
}

void diagnosis_of_process(struct diagnosis *out, const struct trace *trace, const struct rec_end *launcher)
{
    *out = (struct diagnosis){0};
    struct arena work = {0};
    struct stretch clocks[MAX_CLOCKS] = {0};
    measure_clocks(trace, clocks);

    struct evidence e = {trace, out, &work, arena_alloc(&work, trace->censuses.count, sizeof *e.retentions),
                         trace->censuses.count};
    for (size_t i = 0; i < e.census_count; i++) retention_init(&e.retentions[i], &work, trace, &trace->censuses.at[i]);
    vec_each (sample, &trace->samples) e.tensor_peak = max_u64(e.tensor_peak, sample->tensor_peak);
    EACH_CENSUS (r, &e) e.tensor_peak = max_u64(e.tensor_peak, r->census->head.tensor_bytes);

    vec_each (anatomy, &trace->anatomies) e.tensor_peak = max_u64(e.tensor_peak, anatomy->bytes);

    set_process(out, trace);
    set_ending(out, trace, launcher);
    list_blind_spots(&e, launcher);
    apply_rules(&e, clocks);
    set_verdict(&e);
    diagnosis_sort(out);
    tables_name_phases(&e);
    const struct rec_anatomy *peak = anatomy_of_peak(&e);
    if (peak) {
        anatomy_describe(&e, peak);
        tables_fill(&e, peak);
        remedies_rank(&e, peak);
    }

    for (size_t i = 0; i < e.census_count; i++) retention_free(&e.retentions[i]);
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
