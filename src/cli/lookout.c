#include "cli/lookout.h"

#include <math.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/child.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "trace/survey.h"

#define SHORTEST_PAUSE 0.05
/* Each kind of survey takes at most this share of a core, and they become rarer as the run goes on. */
#define SURVEY_SHARE 0.01
enum { SURVEYS_PER_AGE = 48 };

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void survey(struct lookout *lookout, double now)
{
    double age = now - lookout->start, before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    bool is_thorough = now >= lookout->next_thorough;
    size_t count = survey_take(&lookout->survey, 0, (struct rec_outside){.time_us = to_u64(age * 1e6)}, is_thorough);
    /* A job of one process gets no file. */
    struct err ignored;
    if (count > 1 || lookout->survey.size) writer_flush(&lookout->survey, &ignored);
    double rest = (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before) / SURVEY_SHARE;
    if (is_thorough) lookout->next_thorough = now + rest;
    double pause = fmax(SHORTEST_PAUSE, fmax(age / SURVEYS_PER_AGE, is_thorough ? 0 : rest));
    lookout->next_survey = writer_is_full(&lookout->survey) ? INFINITY : now + pause;
}

/* Runs in a process of its own, so that no fault in the diagnosis can end the job. */
static int ask_judge(const void *context)
{
    const struct lookout *lookout = context;
    prctl(PR_SET_NAME, SURVEY_HELPER_NAME);
    return lookout->judge(lookout->folder);
}

static bool look(struct launch_watcher *watcher)
{
    struct lookout *lookout = (struct lookout *)watcher;
    double now = seconds_on(CLOCK_MONOTONIC);
    if (now >= lookout->next_survey) survey(lookout, now);
    if (lookout->judge && now >= lookout->next_diagnosis) {
        if (child_call(ask_judge, lookout) == W_EXITCODE(1, 0)) lookout->judge = NULL;
        lookout->next_diagnosis = seconds_on(CLOCK_MONOTONIC) + 1;
    }
    watcher->seconds = fmin(lookout->next_survey - now, lookout->may_stop ? 2 * SHORTEST_PAUSE : 3600);
    return lookout->has_stopped = lookout->may_stop && steer_has_stopped(lookout->folder);
}

void lookout_open(struct lookout *lookout, const char *folder, bool may_stop, lookout_judge *judge)
{
    *lookout = (struct lookout){{look, SHORTEST_PAUSE}, folder, may_stop, .judge = judge};
    lookout->start = seconds_on(CLOCK_MONOTONIC);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/" SURVEY_FILE, folder);
    struct err ignored;
    if (writer_init(&lookout->survey, path, &ignored)) lookout->next_survey = INFINITY;
    writer_process(&lookout->survey,
                   &(struct rec_process){.pid = (uint64_t)getpid(),
                                         .role = ROLE_LAUNCHER,
                                         .started_us = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000});
}

void lookout_close(struct lookout *lookout)
{
    writer_free(&lookout->survey);
}
