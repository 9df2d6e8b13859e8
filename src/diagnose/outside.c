#include "diagnose/outside.h"

#include <stdio.h>

#include "diagnose/finding.h"
#include "diagnose/verdict.h"

struct reading {
    struct rec_outside is;
    char name[16];
};

/* One process's readings, in order. */
struct life {
    const struct reading *first, *last;
};

struct judge {
    struct evidence e; /* without a trace: its findings and doubts are the run's */
    const struct surveys *surveys;
    const struct diagnosis *surveyor; /* NULL for the launcher, which counts milliseconds in place of steps */
    uint64_t last_step_us, last_survey_us;
};

static int by_life(const void *a, const void *b)
{
    const struct rec_outside *x = a, *y = b;
    return x->pid != y->pid ? ORDER(x->pid, y->pid) : ORDER(x->time_us, y->time_us);
}

struct surveys outside_read(struct diagnosis *out, const struct trace *trace)
{
    struct reading *readings = arena_alloc(&out->arena, trace->outsides.count + 1, sizeof *readings), *next = readings;
    vec_each (record, &trace->outsides) {
        if (trace->process.role != ROLE_LAUNCHER && (record->clock != out->clock || record->step < WARM_UP_STEPS))
            continue;
        next->is = *record;
        next->is.time_us += trace->process.started_us;
        snprintf((next++)->name, sizeof next->name, "%s", trace_string(trace, record->name));
    }
    sort_in_place(readings, (size_t)(next - readings), sizeof *readings, by_life);
    return (struct surveys){readings, (size_t)(next - readings), trace->process.started_us};
}

/* The life that follows this one, or for a zeroed one the first. False after the last. */
static bool next_life(const struct surveys *surveys, struct life *life)
{
    const struct reading *first = life->last ? life->last + 1 : surveys->at, *last = first;
    if (!surveys->count || first == surveys->at + surveys->count) return false;
    while (last + 1 < surveys->at + surveys->count && last[1].is.pid == first->is.pid) last++;
    *life = (struct life){first, last};
    return true;
}

static bool takes_place_of(struct life later, struct life earlier)
{
    return earlier.last->is.time_us <= later.first->is.time_us && earlier.last->is.pid != later.last->is.pid &&
           earlier.last->is.parent_pid == later.last->is.parent_pid && str_is(earlier.last->name, later.last->name);
}

static double moment_of(const struct judge *j, const struct reading *reading)
{
    return j->surveyor ? (double)reading->is.step : (double)excess(reading->is.time_us, j->surveys->start_us) / 1000;
}

static double seconds_of(struct life life)
{
    return (double)excess(life.last->is.time_us, life.first->is.time_us) / 1e6;
}

/* A process is starting up until it has loaded its last library. */
static struct life after_start_up(struct life life)
{
    struct life later = life;
    for (const struct reading *at = life.first + 1; at <= life.last; at++)
        if (at->is.library_bytes != at[-1].is.library_bytes &&
            seconds_of((struct life){life.first, at}) < SECONDS_TO_WARM_UP)
            later.first = at;
    return later;
}

/* A process that is on its way out has given its memory back, and its last readings say nothing of its work. */
static struct life before_exit(struct life life)
{
    while (life.last > life.first && !life.last->is.own_bytes) life.last--;
    const struct reading *end = life.last;
    for (const struct reading *at = end; at > life.first && seconds_of((struct life){at, end}) < SECONDS_TO_EXIT; at--)
        if (at[-1].is.own_bytes > life.last->is.own_bytes) life.last = at - 1;
    return life;
}

/* Python's exit writes to every object, and so copies all pages that were shared. */
static struct life until_last_step(const struct judge *j, struct life life)
{
    while (j->last_step_us && life.last > life.first && life.last->is.time_us > j->last_step_us) life.last--;
    return life;
}

#define FIELD(name) offsetof(struct rec_outside, name)

static struct series series_of(const struct judge *j, struct life life, size_t field)
{
    struct series series = series_make(j->e.arena, (size_t)(life.last - life.first) + 1);
    for (const struct reading *at = life.first; at <= life.last; at++) {
        uint64_t value = *(const uint64_t *)((const char *)&at->is + field);
        if (!value) continue;
        if (field == FIELD(private_bytes)) value = rec_copied_bytes(value, at->is.own_bytes);
        series_add(&series, moment_of(j, at), (double)value);
    }
    return series;
}

static struct trend lasting_rise(const struct judge *j, struct life life, size_t field)
{
    struct trend rise = trend_of_quiet_total(j->e.arena, series_of(j, life, field), LARGE_BYTES);
    return trend_grows(rise) ? rise : (struct trend){0};
}

/* Else it only writes to a buffer that it already had, or reads one that it shares. */
static bool takes_addresses(struct life life, double bytes)
{
    uint64_t more = max_u64(excess(life.last->is.data_bytes, life.first->is.data_bytes),
                            excess(life.last->is.virtual_bytes, life.first->is.virtual_bytes));
    return 2 * (double)more >= bytes;
}

static bool has_own_verdict(const struct diagnosis *run, struct life life)
{
    uint64_t middle_us = life.first->is.time_us / 2 + life.last->is.time_us / 2;
    vec_each (member, &run->members) {
        if (member->process.pid != life.last->is.pid || member->steps < STEPS_FOR_A_VERDICT) continue;
        /* Another kind of child may do its real work after a short loop. A loader's worker only waits, and exits. */
        bool is_of_known_kind = str_is(member->process.role, "main") || str_is(member->process.role, "worker");
        if (member->end_us >= middle_us || !clock_is_loop(member->clock) || is_of_known_kind) return true;
    }
    return false;
}

/* A process that has ended took its memory along, and one that has taken another's place will do so too. */
static bool stays(const struct judge *j, struct life life)
{
    if (life.last->is.time_us < (j->surveyor ? j->last_survey_us : j->last_step_us)) return false;
    if (REACHES(moment_of(j, life.last) - moment_of(j, life.first), LASTING_LIFE, moment_of(j, life.last))) return true;
    for (struct life other = {0}; next_life(j->surveys, &other);)
        if (takes_place_of(life, other)) return false;
    return true;
}

static bool can_survey(const struct diagnosis *member)
{
    return member->steps >= STEPS_FOR_A_VERDICT && !member->is_replaced && !member->surveyor;
}

static uint64_t last_time(const struct surveys *surveys)
{
    uint64_t time_us = 0;
    for (size_t i = 0; i < surveys->count; i++) time_us = max_u64(time_us, surveys->at[i].is.time_us);
    return time_us;
}

/* Where no process was left to be surveyed, there is no record. */
static bool has_surveyed_to_end(const struct diagnosis *member)
{
    for (size_t i = 0; i < member->surveys.count; i++)
        if (REACHES(member->surveys.at[i].is.step, MOST, member->steps)) return true;
    return false;
}

/* Without a last reading if it was not seen. */
static struct life life_of(const struct surveys *surveys, uint64_t pid)
{
    for (struct life life = {0}; next_life(surveys, &life);)
        if (life.last->is.pid == pid) return life;
    return (struct life){0};
}

bool outside_sees_grow(const struct diagnosis *run, uint64_t pid)
{
    vec_each (member, &run->members) {
        struct life life = life_of(&member->surveys, pid);
        if (!life.last || !can_survey(member) || !has_surveyed_to_end(member)) continue;
        struct judge j = {
            .surveys = &member->surveys, .surveyor = member, .last_survey_us = last_time(&member->surveys)};
        const struct reading *middle = life.last;
        while (middle > life.first && 2 * middle->is.step > life.last->is.step) middle--;
        if (stays(&j, life) && life.last->is.own_bytes >= middle->is.own_bytes + NOTABLE_BYTES) return true;
    }
    return false;
}

struct successors outside_successors(const struct diagnosis *run, uint64_t pid)
{
    struct successors all = {.first_step = UINT64_MAX};
    vec_each (member, &run->members) {
        struct life life = life_of(&member->surveys, pid);
        for (struct life other = {0}; life.last && next_life(&member->surveys, &other);)
            if (takes_place_of(other, life))
                all = (struct successors){min_u64(all.first_step, other.first->is.step),
                                          max_u64(all.last_step, other.last->is.step),
                                          max_u64(all.last_us, other.last->is.time_us)};
    }
    return all;
}

static struct process name_process(const struct judge *j, const struct reading *reading)
{
    struct rec_process record = {.pid = reading->is.pid, .parent_pid = reading->is.parent_pid, .role = ROLE_CHILD};
    struct process process = process_of(&j->e.out->arena, &record, j->e.out->process.host);
    process.name = say(&j->e, "%s (%s)", process.name, reading->name);
    return process;
}

/* A process with a finding is one of the run's members, though it may have no trace. */
static void list_member(const struct judge *j, struct process process, struct life life, double rate)
{
    struct diagnosis *run = j->e.out, *member = NULL;
    vec_each (other, &run->members)
        if (other->process.pid == process.pid && str_is(other->process.host, process.host)) member = other;
    if (!member && vec_add(&run->members, (struct diagnosis){.process = process, .ended = j->surveyor->ended}))
        member = vec_last(&run->members);
    if (!member) return;
    struct process *surveyor = arena_alloc(&run->arena, 1, sizeof *surveyor);
    *surveyor = j->surveyor->process;
    member->surveyor = surveyor;
    member->process.name = process.name;
    member->verdict = VERDICT_GROWING;
    member->steps = j->surveyor->steps;
    member->clock = j->surveyor->clock;
    member->growth.bytes_per_step = rate;
    member->growth.resident = member->growth.last_in_use = member->growth.peak_in_use = life.last->is.own_bytes;
}

static void place(const struct judge *j, struct finding *finding, struct life life, uint64_t count, double rate)
{
    finding->process = name_process(j, life.last);
    list_member(j, finding->process, life, rate);
    finding->process_count = count;
    finding->who = MESSAGE(WHO_TOGETHER, .name = finding->process.name, .count = count > 1 ? count : 0);
}

/* The lasting rises of one quantity, over all processes. */
struct sum {
    struct life largest;
    struct trend of_largest;
    double bytes, rate;
    uint64_t count;
};

static void add(struct sum *sum, struct life life, struct trend rise)
{
    if (rise.risen > sum->of_largest.risen) sum->largest = life, sum->of_largest = rise;
    sum->bytes += rise.risen;
    sum->rate += rise.rate;
    sum->count++;
}

static void doubt(const struct judge *j, struct life life, struct message rose, double onset)
{
    struct message there = {DOUBT_IN_PROCESS, .name = name_process(j, life.last).name, .inner = &rose};
    double seconds = (moment_of(j, life.last) - onset) / 1000;
    if (j->surveyor)
        verdict_doubt_rise(j->e.out, j->e.steps, there, onset, (double)j->e.steps);
    else
        verdict_doubt(j->e.out, MESSAGE(DOUBT_WITHOUT_STEPS, .seconds = seconds, .inner = &there));
}

static bool has_finding(const struct diagnosis *run, uint64_t pid)
{
    vec_each (finding, &run->findings)
        if (finding->severity == SEVERITY_LEAK && finding->process.pid == pid) return true;
    return false;
}

/* Totals alone cannot tell a leak from a process that is warming up, so a rise must be large or long to be a leak. */
static void judge_bytes(const struct judge *j, const struct sum *sum, enum message_kind rose)
{
    if (!sum->largest.last || sum->bytes < PROCESS_NOISE_BYTES || has_finding(j->e.out, sum->largest.last->is.pid))
        return;
    if (j->surveyor && sum->rate < LEAST_LEAK_RATE) return;
    bool is_sure = sum->bytes >= CHILD_LEAK_BYTES || seconds_of(sum->largest) >= 2 * SECONDS_TO_WARM_UP;
    if (!j->surveyor || !is_sure) {
        doubt(j, sum->largest, MESSAGE(rose, .size = to_u64(sum->bytes)), sum->of_largest.onset);
        return;
    }
    struct trend all = {.onset = sum->of_largest.onset, .risen = sum->bytes, .rate = sum->rate};
    struct finding *finding = finding_add_rise(&j->e, MESSAGE(FINDING_CHILD_GROWS), all);
    place(j, finding, sum->largest, sum->count, sum->of_largest.rate);
    finding->is_beyond_ledger = true;
    j->e.out->growth.bytes_per_step += sum->rate;
    j->e.out->growth.unexplained_per_step += sum->rate;
}

static void judge_handles(const struct judge *j, struct life life, enum handle_kind kind, struct series series)
{
    struct trend rise = trend_of_total(j->e.arena, series);
    if (!trend_grows(rise) || rise.risen < HANDLES_IN_DOUBT || has_finding(j->e.out, life.last->is.pid)) return;
    struct handles handles = {kind, rise.rate, to_u64(series_last(series).value), 0, to_u64(rise.risen)};
    if (j->surveyor && handles.risen >= HANDLES_LEAKED)
        place(j, finding_add_handles(&j->e, &handles), life, 1, 0);
    else
        doubt(j, life, handles_rose(&handles), rise.onset);
}

static void judge_life(const struct judge *j, struct life life, struct sum *own, struct sum *copied)
{
    struct trend rise = lasting_rise(j, life, FIELD(own_bytes));
    /* Without steps, only a rise that took a good part of the job is told from a stage that loads its input. */
    if (!j->surveyor && (seconds_of(life) < SECONDS_TO_EXIT ||
                         !REACHES(seconds_of(life), NOTABLE_SHARE, moment_of(j, life.last) / 1000)))
        return;
    if (REACHES(rise.risen, NOTABLE_SHARE, PROCESS_NOISE_BYTES) && takes_addresses(life, rise.risen))
        add(own, life, rise);
    struct trend copies = lasting_rise(j, until_last_step(j, life), FIELD(private_bytes));
    if (copies.risen >= PROCESS_NOISE_BYTES) add(copied, life, copies);
    judge_handles(j, life, HANDLE_DESCRIPTORS, series_of(j, life, FIELD(descriptors)));
    judge_handles(j, life, HANDLE_MAPPINGS, series_of(j, life, FIELD(mappings)));
    judge_handles(j, life, HANDLE_THREADS, series_of(j, life, FIELD(threads)));
    struct trend open = trend_at_end(j->e.arena, series_of(j, life, FIELD(own_bytes)), LARGE_BYTES);
    if (j->surveyor && !trend_grows(rise) && open.rate >= LEAST_LEAK_RATE && takes_addresses(life, open.risen))
        doubt(j, life, MESSAGE(ROSE_MEMORY, .size = to_u64(open.risen)), open.onset);
}

static int by_step(const void *a, const void *b)
{
    return ORDER(((const struct point *)a)->step, ((const struct point *)b)->step);
}

/* Each may be small and level, and yet there are ever more. Those that were never waited for count too. */
static void judge_headcount(const struct judge *j)
{
    struct series all = series_make(j->e.arena, j->surveys->count), counts = {all.at, 0};
    for (size_t i = 0; i < j->surveys->count; i++) series_add(&all, moment_of(j, &j->surveys->at[i]), 1);
    sort_in_place(all.at, all.count, sizeof *all.at, by_step);
    for (size_t i = 0; i < all.count; i++) {
        if (counts.count && counts.at[counts.count - 1].step == all.at[i].step)
            counts.at[counts.count - 1].value++;
        else
            series_add(&counts, all.at[i].step, 1);
    }
    struct trend rise = trend_of_total(j->e.arena, counts);
    if (!trend_grows(rise) || rise.risen < HANDLES_IN_DOUBT || has_finding(j->e.out, j->surveyor->process.pid)) return;
    struct handles handles = {HANDLE_PROCESSES, rise.rate, to_u64(series_last(counts).value), 0, to_u64(rise.risen)};
    if (handles.risen >= HANDLES_LEAKED)
        finding_add_handles(&j->e, &handles)->process = j->surveyor->process;
    else
        verdict_doubt_rise(j->e.out, j->e.steps, handles_rose(&handles), rise.onset, (double)j->e.steps);
}

/* A limit on the peak holds for every process, and one without a trace has no figure but the kernel's. */
static void note_highest(struct diagnosis *run, struct life life)
{
    vec_each (member, &run->members)
        if (member->process.pid == life.last->is.pid && member->growth.highest.has_heaps) return;
    for (const struct reading *at = life.first; at <= life.last; at++)
        run->growth.highest.by_kernel = max_u64(run->growth.highest.by_kernel, at->is.own_bytes);
}

static void judge_surveys(struct judge j)
{
    if (!j.surveys->count || (j.surveyor && !has_surveyed_to_end(j.surveyor))) return;
    j.last_survey_us = last_time(j.surveys);
    struct sum own = {0}, copied = {0};
    for (struct life life = {0}; next_life(j.surveys, &life);) {
        note_highest(j.e.out, life);
        if (!has_own_verdict(j.e.out, life) && stays(&j, life))
            judge_life(&j, after_start_up(j.surveyor ? life : before_exit(life)), &own, &copied);
    }
    judge_bytes(&j, &own, ROSE_MEMORY);
    judge_bytes(&j, &copied, ROSE_COPIES);
    if (j.surveyor) judge_headcount(&j);
}

void outside_judge(struct diagnosis *run, const struct surveys *by_launcher, uint64_t last_step_us)
{
    struct arena work = {0};
    for (size_t i = 0; i < run->members.count; i++) {
        struct diagnosis member = run->members.at[i]; /* a copy, because judging may add members */
        if (can_survey(&member))
            judge_surveys(
                (struct judge){{.out = run, .arena = &work, .steps = member.steps}, &member.surveys, &member});
    }
    judge_surveys((struct judge){{.out = run, .arena = &work}, by_launcher, NULL, last_step_us});
    arena_free(&work);
}
