#include "cli/monitor.h"

#include <math.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/err.h"
#include "base/seconds.h"
#include "base/util.h"
#include "cli/child.h"
#include "cli/launch.h"
#include "cli/program.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "trace/survey.h"
#include "trace/writer.h"

#define SHORTEST_PAUSE 0.05
/* Each kind of survey takes at most this share of a core, and they become rarer as the run goes on. */
#define SURVEY_SHARE 0.01
enum { SURVEYS_PER_AGE = 48 };

struct monitor {
    struct launch_watcher watcher;
    struct monitor_plan plan; /* its judge is NULL once it has spoken */
    bool has_stopped;
    struct writer survey;
    double start, next_survey, next_thorough, next_diagnosis; /* in seconds */
};

static void survey(struct monitor *monitor, double now)
{
    double age = now - monitor->start, before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    bool is_thorough = now >= monitor->next_thorough;
    size_t count = survey_take(&monitor->survey, 0, (struct rec_outside){.time_us = to_u64(age * 1e6)}, is_thorough);
    /* A job of one process gets no file. */
    struct err ignored;
    if (count > 1 || monitor->survey.size) writer_flush(&monitor->survey, &ignored);
    double rest = (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before) / SURVEY_SHARE;
    if (is_thorough) monitor->next_thorough = now + rest;
    double pause = fmax(SHORTEST_PAUSE, fmax(age / SURVEYS_PER_AGE, is_thorough ? 0 : rest));
    monitor->next_survey = writer_is_full(&monitor->survey) ? INFINITY : now + pause;
}

/* Runs in a process of its own, so that no fault in the diagnosis can end the job. */
static int ask_judge(const void *context)
{
    const struct monitor *monitor = context;
    prctl(PR_SET_NAME, SURVEY_HELPER_NAME);
    return monitor->plan.judge(monitor->plan.folder);
}

static bool look(struct launch_watcher *watcher)
{
    struct monitor *monitor = (struct monitor *)watcher;
    double now = seconds_on(CLOCK_MONOTONIC);
    if (now >= monitor->next_survey) survey(monitor, now);
    if (monitor->plan.judge && now >= monitor->next_diagnosis) {
        if (child_call(ask_judge, monitor) == W_EXITCODE(1, 0)) monitor->plan.judge = NULL;
        monitor->next_diagnosis = seconds_on(CLOCK_MONOTONIC) + 1;
    }
    watcher->seconds = fmin(monitor->next_survey - now, monitor->plan.may_stop ? 2 * SHORTEST_PAUSE : 3600);
    return monitor->has_stopped = monitor->plan.may_stop && steer_has_stopped(monitor->plan.folder);
}

static void start_survey(struct monitor *monitor)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/" SURVEY_FILE, monitor->plan.folder);
    struct err ignored;
    if (writer_init(&monitor->survey, path, &ignored)) monitor->next_survey = INFINITY;
    writer_process(&monitor->survey, &(struct rec_process){.pid = (uint64_t)getpid(),
                                                           .role = ROLE_LAUNCHER,
                                                           .started_us = to_u64(seconds_on(CLOCK_REALTIME) * 1e6)});
}

int monitor_run(char *const *command, struct monitor_plan plan, int *status, struct rec_end *end, struct err *err)
{
    struct monitor monitor = {
        {look, SHORTEST_PAUSE, plan.enter, plan.context}, plan, .start = seconds_on(CLOCK_MONOTONIC)};
    start_survey(&monitor);
    uint64_t kills_before = cgroup_kill_count();
    int result = launch_and_wait(command, &monitor.watcher, status, err);
    writer_free(&monitor.survey);
    *end = program_ending(*status, kills_before);
    if (monitor.has_stopped) end->how = ENDED_STOPPED;
    return result;
}
