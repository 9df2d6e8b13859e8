/* merge.c: one diagnosis for a run of several processes. */
#include "diagnose/diagnosis.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "diagnose/memories.h"
#include "diagnose/outside.h"
#include "diagnose/snapshot.h"
#include "diagnose/verdict.h"
#include "diagnose/wording/wording.h"

static bool trains(const struct diagnosis *d)
{
    return d->steps && !clock_is_loop(d->clock);
}

static bool serves(const struct diagnosis *d)
{
    return d->growth.requests_per_step > 0;
}

static bool is_main(const struct diagnosis *d)
{
    return str_is(d->process.role, "main");
}

static bool is_worker(const struct process *process)
{
    return process->worker >= 0;
}

void diagnosis_merge(struct diagnosis *run, struct diagnosis *process)
{
    arena_adopt(&run->arena, &process->arena);
    (void)vec_add(&run->members, *process);
    *process = (struct diagnosis){0};
}

void diagnosis_add_surveys(struct diagnosis *run, const struct trace *surveys)
{
    run->surveys = outside_read(run, surveys);
}

/* A worker that is replaced every epoch takes its memory with it, so what grows in it is bounded by the epoch. */
static void excuse_short_lived_workers(struct diagnosis *run)
{
    struct map first_start = {0}, last_end = {0};
    vec_each (member, &run->members) {
        if (!is_worker(&member->process)) continue;
        uint64_t parent = hash_mix(0, member->process.parent_pid), first = map_get(&first_start, parent);
        map_put(&first_start, parent, first ? min_u64(first, member->start_us) : member->start_us);
        /* Later workers have no trace unless they grow fast. */
        uint64_t end_us = max_u64(member->end_us, outside_successors(run, member->process.pid).last_us);
        map_put(&last_end, parent, max_u64(map_get(&last_end, parent), end_us));
    }
    vec_each (member, &run->members) {
        uint64_t parent = hash_mix(0, member->process.parent_pid);
        uint64_t span = excess(map_get(&last_end, parent), map_get(&first_start, parent));
        if (!is_worker(&member->process)) continue;
        /* On a busy machine, one short epoch may take most of the time. */
        struct successors later = outside_successors(run, member->process.pid);
        if (REACHES(excess(member->end_us, member->start_us), LASTING_LIFE, span) &&
            REACHES(later.first_step, LASTING_LIFE, later.last_step))
            continue;
        member->is_replaced = true;
        if (member->verdict == VERDICT_GROWING) member->verdict = VERDICT_STEADY;
        vec_each (finding, &member->findings) {
            if (finding->severity != SEVERITY_LEAK) continue;
            finding->severity = finding->is_structural || finding->bytes >= HUGE_BYTES ? SEVERITY_WASTE : SEVERITY_NOTE;
            finding->bytes_per_step = 0;
            finding->is_always_shown = finding->bytes >= NOTABLE_BYTES;
            finding->ends_with_worker = true;
        }
        wording_apply(member, NULL);
        arena_adopt(&run->arena, &member->arena);
    }
    map_free(&first_start);
    map_free(&last_end);
}

/* A child without tensors was looked into only to name what fills it. Without a name, or for a leak that does not go
 * on with the job's steps, it is judged from outside like the others. */
static void drop_needless_traces(struct diagnosis *run)
{
    for (size_t i = run->members.count; i-- > 0 && run->members.count > 1;) {
        struct diagnosis *member = &run->members.at[i];
        if (!member->counts_writes || member->clock == CLOCK_MARKED) continue;
        bool leaks = diagnosis_first(member, SEVERITY_LEAK);
        uint64_t named = 0;
        vec_each (finding, &member->findings)
            if ((finding->severity == SEVERITY_LEAK) == leaks && finding->cause != CAUSE_UNEXPLAINED)
                named += finding->bytes;
        if (named >= PROCESS_NOISE_BYTES && (!leaks || outside_sees_grow(run, member->process.pid))) continue;
        diagnosis_free(member);
        *member = run->members.at[--run->members.count];
    }
}

/* A child that runs out of memory is no death if the job then gets its work done, as after a search for a batch size.
 */
static void excuse_failed_attempts(struct diagnosis *run)
{
    uint64_t latest_start = 0;
    vec_each (member, &run->members) {
        if (!member->steps || is_worker(&member->process) || diagnosis_died(member) || member->ended == ENDED_EXCEPTION)
            continue;
        latest_start = max_u64(latest_start, is_main(member) ? member->end_us : member->start_us);
    }
    vec_each (member, &run->members)
        if (member->ended == ENDED_OUT_OF_MEMORY && !is_main(member) && !member->signal &&
            member->failed_us < latest_start)
            member->is_replaced = true;
}

static bool ran_out(const struct diagnosis *d)
{
    return d->ended == ENDED_OUT_OF_MEMORY && !d->signal && !d->is_replaced;
}

/* The process that the headline is about: one that ran out of memory, else the one that grows fastest, else the one
 * that trains. */
static bool leads(const struct diagnosis *a, const struct diagnosis *b)
{
    if (ran_out(a) != ran_out(b)) return ran_out(a);
    /* A parent only raises its child's error again. */
    if (ran_out(a) && !a->failed_us != !b->failed_us) return a->failed_us != 0;
    bool a_is_excused = a->is_replaced && diagnosis_died(a), b_is_excused = b->is_replaced && diagnosis_died(b);
    if (a_is_excused != b_is_excused) return b_is_excused;
    if ((a->verdict == VERDICT_GROWING) != (b->verdict == VERDICT_GROWING)) return a->verdict == VERDICT_GROWING;
    if (a->verdict == VERDICT_GROWING)
        return a->growth.bytes_per_step * (double)a->steps > b->growth.bytes_per_step * (double)b->steps;
    if (serves(a) != serves(b) && !trains(a) && !trains(b)) return serves(a);
    if (trains(a) != trains(b)) return trains(a);
    if (trains(a) && a->verdict != b->verdict)
        return a->verdict == VERDICT_INCONCLUSIVE && a->steps >= STEPS_FOR_A_VERDICT;
    bool a_counts = is_main(a) && (a->steps >= STEPS_FOR_A_VERDICT || !b->steps),
         b_counts = is_main(b) && (b->steps >= STEPS_FOR_A_VERDICT || !a->steps);
    if (a_counts != b_counts) return a_counts;
    return a->steps != b->steps ? a->steps > b->steps : a->process.rank < b->process.rank;
}

/* The processes that have one finding in common. */
struct company {
    size_t position; /* of the finding in the run's */
    uint64_t count, last_pid;
    double sum;
    bool is_mixed; /* a leak in some and a waste in others, whose costs do not compare */
    struct text ranks;
    int64_t run_start, run_end;
};

static double cost_of(const struct finding *finding)
{
    return finding->severity == SEVERITY_LEAK ? finding->bytes_per_step : (double)finding->bytes;
}

static uint64_t key_of(const struct finding *finding)
{
    const char *place = finding->kept_at.file                ? finding->kept_at.file
                        : finding->severity == SEVERITY_NOTE ? ""
                                                             : finding->title;
    uint64_t key = hash_mix(finding->cause, hash_string(place));
    bool is_note = finding->severity == SEVERITY_NOTE;
    return hash_mix(key, finding->kept_at.line << 2 | (uint64_t)is_note << 1 | is_worker(&finding->process));
}

static bool is_worse(const struct finding *a, const struct finding *b)
{
    return a->severity != b->severity ? a->severity == SEVERITY_LEAK : cost_of(a) > cost_of(b);
}

static void close_run_of_ranks(struct company *company)
{
    if (company->run_start < 0) return;
    text_printf(&company->ranks, "%s%" PRId64, company->ranks.count ? ", " : "", company->run_start);
    if (company->run_end > company->run_start) text_printf(&company->ranks, "-%" PRId64, company->run_end);
}

static void join(struct company *company, const struct finding *finding)
{
    company->count++;
    company->sum += cost_of(finding);
    company->last_pid = finding->process.pid;
    int64_t rank = finding->process.rank;
    if (company->run_start >= 0 && rank <= company->run_end + 1) {
        company->run_end = rank;
        return;
    }
    close_run_of_ranks(company);
    company->run_start = company->run_end = rank;
}

static struct message describe_company(struct arena *arena, struct company *company, const struct finding *finding,
                                       uint64_t ranks)
{
    const struct process *process = &finding->process;
    close_run_of_ranks(company);
    struct message all = {is_worker(process) ? WHO_WORKERS : WHO_SEVERAL, .part = arena_take(arena, &company->ranks),
                          .count = company->count};
    if (company->count == 1)
        return MESSAGE(WHO_ONE, .name = process->name, .count = process->rank >= 0 && ranks > 1 ? ranks : 0);
    double others = company->is_mixed ? 0 : (company->sum - cost_of(finding)) / (double)(company->count - 1);
    double ratio = others > 0 && cost_of(finding) >= OVERDUE * others ? cost_of(finding) / others : 0;
    return MESSAGE(company->is_mixed || ratio > 0 ? WHO_UNLIKE : WHO_ALIKE, .name = process->name, .ratio = ratio,
                   .inner = message_new(arena, all));
}

static void gather_findings(struct diagnosis *run, uint64_t ranks)
{
    VEC(struct company) companies = {0};
    struct map positions = {0};
    vec_each (member, &run->members) {
        /* The batches that come and go in a loader's worker are no news. */
        bool has_news = is_main(member) || trains(member);
        vec_each (finding, &member->findings) {
            if (finding->severity == SEVERITY_NOTE && !has_news && !finding->is_always_shown) continue;
            uint64_t key = key_of(finding), position = map_get(&positions, key);
            struct company *company = position && companies.at ? &companies.at[position - 1] : NULL;
            if (!company || (company->last_pid == finding->process.pid && company->run_end == finding->process.rank)) {
                if (!vec_add(&companies, (struct company){.position = run->findings.count, .run_start = -1})) continue;
                (void)vec_add(&run->findings, *finding);
                map_put(&positions, key, companies.count);
                company = vec_last(&companies);
            }
            join(company, finding);
            company->is_mixed |= finding->severity != run->findings.at[company->position].severity;
            if (is_worse(finding, &run->findings.at[company->position])) run->findings.at[company->position] = *finding;
        }
    }
    vec_each (company, &companies) {
        struct finding *finding = &run->findings.at[company->position];
        finding->process_count = company->count;
        struct message who = describe_company(&run->arena, company, finding, ranks);
        if (company->count > 1 || !str_is(finding->process.role, "main") || ranks > 1) finding->who = who;
    }
    vec_free(&companies);
    map_free(&positions);
}

static void gather_the_rest(struct diagnosis *run, const struct diagnosis *leader)
{
    struct map spots = {0};
    vec_each (member, &run->members) {
        vec_each (device, &member->devices) (void)vec_add(&run->devices, *device);
        vec_each (spot, &member->blind_spots) {
            uint64_t key = hash_string(*spot);
            if (!map_get(&spots, key) && map_put(&spots, key, 1)) (void)vec_add(&run->blind_spots, *spot);
        }
        /* Those that were alive late in the leader's run. Proportional sizes count a shared page once. */
        uint64_t moment = leader->end_us - to_u64(SMALL_SHARE * (double)excess(leader->end_us, leader->start_us));
        if (member->start_us > moment || (member->end_us < moment && is_worker(&member->process))) continue;
        member->is_alive_late = true;
        run->live_processes++;
        run->proportional_bytes +=
            member->growth.proportional_bytes ? member->growth.proportional_bytes : member->growth.resident;
    }
    map_free(&spots);
}

static int by_rank(const void *a, const void *b)
{
    const struct process *x = &((const struct diagnosis *)a)->process, *y = &((const struct diagnosis *)b)->process;
    return x->rank != y->rank       ? ORDER(x->rank, y->rank)
           : x->worker != y->worker ? ORDER(x->worker, y->worker)
                                    : ORDER(x->pid, y->pid);
}

/* `steady` is said of the whole job, so what is in doubt in any process that lasts takes it back. */
static void settle_verdict(struct diagnosis *run, const struct diagnosis *leader, const struct surveys *by_launcher)
{
    uint64_t late_us = leader->end_us - to_u64(NOTABLE_SHARE * (double)excess(leader->end_us, leader->start_us));
    vec_each (member, &run->members)
        if (member->has_doubt && !member->is_replaced && member->end_us >= late_us)
            verdict_doubt(run, MESSAGE(DOUBT_IN_PROCESS, .name = member->process.name, .inner = &member->why));
    struct message own_reason = leader->why; /* judging may add members, and so move the leader */
    outside_judge(run, by_launcher, leader->end_us);
    if (own_reason.kind) run->why = own_reason;
    verdict_settle(run);
}

void diagnosis_conclude(struct diagnosis *run)
{
    if (!run->members.count) return;
    if (run->members.at->snapshot) {
        snapshot_conclude(run);
        diagnosis_sort(run);
        return;
    }
    drop_needless_traces(run);
    vec_sort(&run->members, by_rank);
    excuse_short_lived_workers(run);
    excuse_failed_attempts(run);
    const struct diagnosis *leader = run->members.at, *main = NULL;
    uint64_t ranks = 0;
    vec_each (member, &run->members) {
        if (leads(member, leader)) leader = member;
        if (is_main(member) && !main) main = member;
        ranks +=
            member->process.rank >= 0 && (member == run->members.at || member[-1].process.rank != member->process.rank);
    }
    /* A launcher ends with an error of its own when one of its ranks runs out or is killed, and the rank's says more.
     */
    const struct diagnosis *ending = !main || (main->ended != ENDED_EXIT && diagnosis_died(leader)) ? leader : main;
    if (ending_is_by_caulk(leader->ended) || ran_out(leader)) ending = leader;
    struct surveys by_launcher = run->surveys;
    *run = (struct diagnosis){.ended = ending->ended,
                              .signal = ending->signal,
                              .exception = ending->exception,
                              .steps = leader->steps,
                              .clock = leader->clock,
                              .step_unit = leader->step_unit,
                              .growth = leader->growth,
                              .memories = leader->memories,
                              .peak = leader->peak,
                              .settings = leader->settings,
                              .activity = leader->activity,
                              .is_before_training = leader->is_before_training,
                              .pass = leader->pass,
                              .ends_in_failure = leader->ends_in_failure,
                              .process = leader->process,
                              .members = run->members,
                              .arena = run->arena};
    gather_findings(run, ranks);
    gather_the_rest(run, leader);
    memories_share(run);
    settle_verdict(run, leader, &by_launcher);
}
