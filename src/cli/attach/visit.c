#include "cli/attach/visit.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/seconds.h"
#include "base/util.h"
#include "cli/attach/roster.h"
#include "cli/cli.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "trace/survey.h"

#define SHORTEST_PAUSE 0.05
#define CORE_SHARE 0.02 /* for each kind of look */
enum {
    SURVEYS_PER_AGE = 48,
    SECONDS_FOR_TORCH = 5,    /* a job that has only just started is about to load it */
    SECONDS_OF_SILENCE = 3,   /* before the user is told what caulk waits for */
    SECONDS_FOR_LINES = 2,    /* a verdict may come before the search for its line has ended */
    SECONDS_WHILE_BLIND = 60, /* no wait turns a blind spot into `steady` */
    SECONDS_FOR_ANOTHER = 1,  /* after the last watched process, before the job counts as ended */
};

struct visit {
    const struct visit_plan *plan;
    struct roster roster;
    struct writer survey;
    const char *shared_folder;
    uint64_t steps_before;                                                          /* in that folder */
    double start, entered, last_inside, next_survey, next_thorough, next_diagnosis; /* in seconds; 0 for not yet */
    bool has_told_of_waiting;
};

static double rest_after(double processor_seconds)
{
    return (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - processor_seconds) / CORE_SHARE;
}

static void survey(struct visit *visit, double now)
{
    double age = now - visit->start, before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    bool is_thorough = now >= visit->next_thorough;
    vec_each (entrant, &visit->roster.entrants) {
        struct rec_outside record = {.pid = (uint64_t)entrant->remote.id.inner_pid, .time_us = to_u64(age * 1e6)};
        /* A container's first process has an id that one outside it may have too. */
        if (entrant->standing != STANDING_INSIDE) record.pid = (uint64_t)entrant->remote.pid;
        survey_one(&visit->survey, entrant->remote.pid, &entrant->status, record,
                   is_thorough && entrant->remote.pid != visit->plan->root.pid);
    }
    writer_flush(&visit->survey, &(struct err){0});
    if (is_thorough) visit->next_thorough = now + rest_after(before);
    visit->next_survey = writer_is_full(&visit->survey) ? INFINITY : now + age / SURVEYS_PER_AGE;
}

static void start_survey(struct visit *visit)
{
    const char *path = arena_printf(&visit->roster.arena, "%s/" SURVEY_FILE, visit->plan->folder);
    if (writer_init(&visit->survey, path, &(struct err){0})) visit->next_survey = INFINITY;
    writer_process(&visit->survey, &(struct rec_process){.pid = (uint64_t)getpid(),
                                                         .role = ROLE_LAUNCHER,
                                                         .started_us = to_u64(seconds_on(CLOCK_REALTIME) * 1e6)});
}

static const char *name_of(struct visit *visit, const struct entrant *entrant)
{
    return arena_printf(&visit->roster.arena, "process %d (%s)", entrant->remote.pid, entrant->status.name);
}

static int write_blind_spots(struct visit *visit, struct err *err)
{
    vec_each (entrant, &visit->roster.entrants) {
        const char *obstacle = roster_obstacle(entrant);
        if (!obstacle) continue;
        const char *text = arena_printf(&visit->roster.arena, "%s was measured only from outside: %s",
                                        name_of(visit, entrant), obstacle);
        writer_blind_spot(&visit->survey, &(struct rec_blind_spot){writer_string(&visit->survey, text)});
    }
    return writer_flush(&visit->survey, err);
}

static const char *describe_limit(struct visit *visit)
{
    const struct visit_plan *plan = visit->plan;
    struct arena *arena = &visit->roster.arena;
    const char *steps = arena_printf(arena, "%" PRIu64 " step%s", plan->steps, plan->steps == 1 ? "" : "s");
    if (!plan->seconds) return plan->steps ? arena_printf(arena, "for %s", steps) : "until there is a verdict";
    return arena_printf(arena, "for %g s%s%s", plan->seconds, plan->steps ? " or " : "", plan->steps ? steps : "");
}

static void note_entry(struct visit *visit, double now)
{
    const struct entrant *shared = roster_first(&visit->roster, STANDING_SHARED);
    if (visit->roster.counts[STANDING_INSIDE]) {
        cli_tell("attached to process %d; watching %s. Ctrl-C reports now, and the job goes on.", visit->plan->root.pid,
                 describe_limit(visit));
    } else if (shared) {
        pid_t pid = shared->remote.pid;
        bool is_near = remote_namespace(pid, "mnt") == remote_namespace(getpid(), "mnt");
        visit->shared_folder =
            is_near ? shared->remark : arena_printf(&visit->roster.arena, "/proc/%d/root%s", pid, shared->remark);
        cli_tell("process %d runs under caulk already; following its traces in %s %s.", pid, visit->shared_folder,
                 describe_limit(visit));
    } else {
        return;
    }
    visit->entered = now;
}

static const char *describe_silence(const struct entrant *entrant)
{
    return entrant->status.state == 'T'           ? "it is stopped; continue it with `fg` or `kill -CONT`"
           : entrant->standing == STANDING_COMING ? "it is still importing PyTorch"
                                                  : ROSTER_NO_PYTHON_RUN;
}

static const struct entrant *first_awaited(const struct roster *roster)
{
    const struct entrant *coming = roster_first(roster, STANDING_COMING);
    return coming ? coming : roster_first(roster, STANDING_WANTED);
}

static int explain_failure(struct visit *visit, struct err *err)
{
    const struct entrant *awaited = first_awaited(&visit->roster), *refused = NULL;
    /* The last is the deepest, and so no launcher. */
    vec_each (entrant, &visit->roster.entrants)
        if (entrant->standing == STANDING_REFUSED) refused = entrant;
    pid_t pid = visit->plan->root.pid;
    if (refused) return err_set(err, -EPERM, "cannot attach to %s: %s", name_of(visit, refused), refused->remark);
    if (awaited)
        return err_set(err, -ETIMEDOUT, "cannot attach to %s: %s", name_of(visit, awaited), describe_silence(awaited));
    if (!visit->roster.entrants.count) return err_set(err, -ESRCH, "process %d ended before caulk could attach", pid);
    return err_set(err, -ENOENT, "neither %s nor any process that it has started has loaded PyTorch",
                   name_of(visit, visit->roster.entrants.at));
}

/* Whether there is still a process that may let caulk in. */
static bool may_yet_enter(struct visit *visit, double now)
{
    const struct roster *roster = &visit->roster;
    const struct entrant *awaited = first_awaited(roster);
    double waited = now - visit->start, seconds = visit->plan->seconds;
    if (!roster->entrants.count || (seconds && waited > fmax(seconds, SECONDS_FOR_TORCH))) return false;
    if (!awaited) return !roster->counts[STANDING_REFUSED] && waited < SECONDS_FOR_TORCH;
    if (!visit->has_told_of_waiting && now - awaited->since > SECONDS_OF_SILENCE) {
        cli_tell("waiting for %s: %s.", name_of(visit, awaited), describe_silence(awaited));
        visit->has_told_of_waiting = true;
    }
    return true;
}

static bool is_decided(struct visit *visit, const struct diagnosis *run, double watched)
{
    const struct visit_plan *plan = visit->plan;
    if (visit->shared_folder && !visit->steps_before) visit->steps_before = run->steps;
    if (visit->shared_folder && plan->steps) return run->steps >= visit->steps_before + plan->steps;
    if (plan->steps || plan->seconds) return false;
    if (run->blind_spots.count && watched >= SECONDS_WHILE_BLIND) return true;
    return (visit->shared_folder || watched >= SECONDS_FOR_LINES) && steer_passes(run, steer_is_firm);
}

static bool has_seen_enough(struct visit *visit, double now)
{
    const struct visit_plan *plan = visit->plan;
    if ((plan->seconds && now - visit->entered >= plan->seconds) || roster_has_stopped(&visit->roster)) return true;
    if (now < visit->next_diagnosis) return false;
    double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    struct diagnosis run;
    struct err err;
    bool is_enough = false;
    /* A container's ids say nothing here of which processes are alive. */
    if (!roster_copy_traces(&visit->roster, plan->folder, &err) &&
        !runs_diagnose_ended(visit->shared_folder ? visit->shared_folder : plan->folder,
                             &(struct rec_end){.how = ENDED_RUNNING}, NULL, &run, &err)) {
        is_enough = is_decided(visit, &run, now - visit->entered);
        dashboards_update(plan->dashboards, &run, NULL, &err);
        diagnosis_free(&run);
    }
    visit->next_diagnosis = now + fmax(1, rest_after(before));
    return is_enough;
}

static size_t count_watched(const struct visit *visit)
{
    return visit->roster.counts[visit->shared_folder ? STANDING_SHARED : STANDING_INSIDE];
}

static bool goes_on(struct visit *visit)
{
    roster_update(&visit->roster);
    double now = seconds_on(CLOCK_MONOTONIC);
    if (!visit->entered) note_entry(visit, now);
    if (!visit->entered) return may_yet_enter(visit, now);
    if (count_watched(visit) || first_awaited(&visit->roster)) visit->last_inside = now;
    if (!visit->roster.entrants.count || now - visit->last_inside > SECONDS_FOR_ANOTHER) return false;
    if (!visit->shared_folder && now >= visit->next_survey) survey(visit, now);
    return !has_seen_enough(visit, now);
}

static void watch(struct visit *visit)
{
    static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t awaited = cli_signals_not_ignored(interrupts, COUNT_OF(interrupts));
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    for (;;) {
        double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        if (!goes_on(visit)) return;
        double pause = visit->entered ? fmin(fmax(SHORTEST_PAUSE, rest_after(before)), 1) : SHORTEST_PAUSE;
        struct timespec timeout = {(time_t)pause, (long)(fmod(pause, 1) * 1e9)};
        if (sigtimedwait(&awaited, NULL, &timeout) > 0) return;
    }
}

static void note_lost(void *context, const struct trace *trace, const struct rec_end *launcher)
{
    (void)launcher;
    const struct rec_process *process = &trace->process;
    *(bool *)context |= !trace->ends.count && process->role != ROLE_WORKER && (!process->is_forked || process->rank);
}

/* caulk is not the parent, and learns nothing of the job's end but what the traces say. */
static struct rec_end find_ending(const struct visit *visit)
{
    if (count_watched(visit) || visit->roster.counts[STANDING_REFUSED]) return (struct rec_end){.how = ENDED_DETACHED};
    bool is_lost = false;
    runs_visit(visit->plan->folder, note_lost, &is_lost, &(struct err){0});
    return (struct rec_end){.how = is_lost ? ENDED_SIGNAL : ENDED_EXIT};
}

static int conclude(struct visit *visit, struct err *err)
{
    const char *folder = visit->plan->folder;
    int result = roster_copy_traces(&visit->roster, folder, err);
    if (!result) result = write_blind_spots(visit, err);
    struct rec_end end = find_ending(visit);
    return result ? result : runs_write_ending(folder, &end, err);
}

int visit_run(const struct visit_plan *plan, struct arena *arena, const char **traces, struct err *err)
{
    struct visit visit = {plan,
                          {plan->root, plan->package, plan->steps ? plan->steps : UINT64_MAX},
                          .start = seconds_on(CLOCK_MONOTONIC)};
    start_survey(&visit);
    watch(&visit);
    if (!roster_leave(&visit.roster))
        cli_tell("a process of the job is too busy to answer; it takes caulk's hooks out as soon as it can.");
    if (visit.entered && !visit.shared_folder) survey(&visit, seconds_on(CLOCK_MONOTONIC));
    int result = !visit.entered ? explain_failure(&visit, err) : visit.shared_folder ? 0 : conclude(&visit, err);
    *traces = visit.shared_folder ? arena_printf(arena, "%s", visit.shared_folder) : plan->folder;
    writer_free(&visit.survey);
    roster_free(&visit.roster);
    return result;
}
