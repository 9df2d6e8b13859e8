#include "cli/simulate/job.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/util.h"
#include "cli/descendants.h"
#include "cli/isolation/isolation.h"
#include "cli/monitor.h"
#include "cli/runs.h"
#include "cli/simulate/notes.h"
#include "cli/steer.h"

/* Quick steps are worth running for a while, as a longer batch or an evaluation may come. Slow ones are run until
 * there can be a verdict. While the peak keeps moving, for no leak that is known, the run goes on. */
enum { SECONDS_FOR_QUICK_STEPS = 5, SECONDS_FOR_SLOW_STEPS = 8, SECONDS_FOR_A_MOVING_PEAK = 60, STEPS_FOR_A_PEAK = 4 };

struct child {
    struct arena *arena;
    const struct job *job;
    struct machine_run machine;
    struct isolation isolation;
    const char *scratch, *traces;
    bool is_silent;
    sigset_t mask;
};

/* steer_test takes no context. */
static struct job_plan current;

static bool has_seen_enough(const struct diagnosis *run, uint64_t steps, double seconds)
{
    if (steps < max_u64(current.least_steps, STEPS_FOR_A_PEAK)) return false;
    if (seconds >= SECONDS_FOR_A_MOVING_PEAK) return true;
    if (run->verdict != VERDICT_GROWING && 2 * run->peak.moment.step > steps) return false;
    /* A run that only measures needs no verdict. */
    if (steps >= STEPS_ADVISED || !current.traces) return seconds >= SECONDS_FOR_QUICK_STEPS;
    return steps >= STEPS_FOR_A_VERDICT && seconds >= SECONDS_FOR_SLOW_STEPS;
}

static int stop_when_enough(const char *folder)
{
    return steer_stop_when(folder, has_seen_enough) != 0;
}

static bool stops_by_itself(const struct job *job)
{
    return !job->until_verdict && !job->steps && !job->to_end;
}

static void silence(void)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nowhere < 0) _exit(126);
    /* A file can be read again. A pipe or a keyboard cannot. */
    if (lseek(STDIN_FILENO, 0, SEEK_SET)) dup2(nowhere, STDIN_FILENO);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
}

static void enter(void *context)
{
    struct child *child = context;
    struct arena *arena = child->arena;
    /* An earlier run has left caulk's signals blocked. */
    sigprocmask(SIG_SETMASK, &child->mask, NULL);
    if (child->is_silent) silence();
    program_set_environment(arena, child->job->install, child->traces, getppid());
    setenv("TMPDIR", arena_printf(arena, "%s/tmp", child->scratch), 1);
    /* A job that is stopped never empties its buffers. */
    setenv("PYTHONUNBUFFERED", "1", 1);
    if (stops_by_itself(child->job)) setenv("CAULK_CARD_STOPS", "1", 1);
    machine_enter(arena, child->job->machine, &child->machine);
    isolation_enter(&child->isolation);
}

static int prepare(struct child *child, const struct job_plan *plan, struct err *err)
{
    struct arena *arena = child->arena;
    const struct job *job = child->job;
    int result = isolation_make_scratch(arena, &child->scratch, err);
    static const char *const folders[] = {"card", "tmp", "traces"};
    for (size_t i = 0; i < COUNT_OF(folders) && !result; i++)
        if (mkdir(arena_printf(arena, "%s/%s", child->scratch, folders[i]), 0700))
            result = err_errno(err, "cannot write to %s", child->scratch);
    if (result) return result;
    child->is_silent = !plan->traces;
    child->traces = plan->traces ? plan->traces : arena_printf(arena, "%s/traces", child->scratch);
    child->machine =
        (struct machine_run){arena_printf(arena, "%s/card", child->scratch),
                             arena_printf(arena, "%s/" NOTES_FILE, child->traces), plan->is_unlimited, plan->withheld};
    result = machine_prepare(arena, job->install, &child->machine, err);
    if (!result && (job->steps || !job->to_end)) result = steer_stop_at(child->traces, job->steps, err);
    struct isolation_options options = {NULL, {child->scratch, child->traces}, job->allows_network};
    return result ? result : isolation_open(&child->isolation, job->install, &options, err);
}

static int launch(struct child *child, struct job_result *out, struct err *err)
{
    const struct job *job = child->job;
    monitor_judge *judge = stops_by_itself(job) ? stop_when_enough : job->until_verdict ? steer_stop_on_verdict : NULL;
    struct monitor_plan plan = {child->traces, job->steps || judge, judge, enter, child};
    int result =
        monitor_run(program_command_line(child->arena, job->program, job->install), plan, &out->status, &out->end, err);
    descendants_end();
    return result;
}

int job_run(struct arena *arena, const struct job *job, const struct job_plan *plan, struct job_result *out,
            struct err *err)
{
    *out = (struct job_result){0};
    struct child child = {.arena = arena, .job = job, .mask = job->mask};
    current = *plan;
    int result = prepare(&child, plan, err);
    if (!result) result = launch(&child, out, err);
    if (!result) result = machine_check_refusal(arena, &child.machine, err);
    if (!result) result = isolation_check(&child.isolation, err);
    if (!result) result = card_read_outcome(child.machine.folder, &out->outcome, err);
    if (!result) runs_diagnose_ended(child.traces, &out->end, NULL, &out->diagnosis, &(struct err){0});
    const char *refused = isolation_refused(&child.isolation);
    out->refused = refused ? arena_printf(arena, "%s", refused) : NULL;
    isolation_close(&child.isolation);
    if (child.scratch) folders_remove(child.scratch);
    return result;
}
