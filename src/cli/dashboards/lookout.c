#include "cli/dashboards/lookout.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/seconds.h"
#include "cli/cli.h"
#include "cli/runs.h"
#include "report/dashboards/warning.h"
#include "trace/survey.h"

/* It looks ever less often, and never takes more than this share of a core. */
#define CORE_SHARE 0.01
enum { SHORTEST_PAUSE = 1, LONGEST_PAUSE = 30, LOOKS_PER_AGE = 16 };

struct state {
    struct warning warning;
    bool has_warned, has_complained;
};

static void warn_if_due(const struct lookout_plan *plan, const struct diagnosis *run, struct state *state)
{
    struct terminal t = terminal_for(STDERR_FILENO);
    state->has_warned = warning_consider(&state->warning, run, plan->last_step, &t);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/" WARNED_FILE, plan->folder);
    if (state->has_warned && file_write(path, O_CREAT | O_EXCL, 0600, "", 0, &(struct err){0}) != -EEXIST)
        terminal_flush(&t, STDERR_FILENO);
    text_free(&t.out);
}

static void look(const struct lookout_plan *plan, struct state *state)
{
    struct diagnosis run;
    struct err err;
    if (runs_diagnose(plan->folder, &run, &err)) return;
    accept_by_config(&run, plan->config);
    if (!state->has_warned) warn_if_due(plan, &run, state);
    if (dashboards_update(plan->dashboards, &run, plan->folder, &err) && !state->has_complained) {
        cli_fail("%s; the program goes on, and caulk keeps trying", err.message);
        state->has_complained = true;
    }
    diagnosis_free(&run);
    malloc_trim(0); /* the job needs it more */
}

static bool outlasts(int leash, double seconds)
{
    return !TEMP_FAILURE_RETRY(poll(&(struct pollfd){leash, POLLIN}, 1, (int)(1000 * seconds)));
}

static _Noreturn void keep_watch(const struct lookout_plan *plan, int leash)
{
    /* A signal to the job's group need not end the job. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    struct state state = {0};
    bool has_dashboards = dashboards_are_on(plan->dashboards);
    double start = seconds_on(CLOCK_MONOTONIC), pause = has_dashboards ? SHORTEST_PAUSE : WARNING_LEAST_SECONDS;
    while (outlasts(leash, pause)) {
        double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        if (has_dashboards || !state.has_warned) look(plan, &state);
        double usual = fmin(fmax((seconds_on(CLOCK_MONOTONIC) - start) / LOOKS_PER_AGE, SHORTEST_PAUSE), LONGEST_PAUSE);
        pause = fmax(usual, (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before) / CORE_SHARE);
    }
    _exit(0);
}

struct lookout lookout_start(const struct lookout_plan *plan)
{
    int ends[2] = {-1, -1};
    /* The child has its name from its first moment, and so is never measured as the job's. */
    prctl(PR_SET_NAME, SURVEY_HELPER_NAME);
    pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (pid < 0 && dashboards_are_on(plan->dashboards))
        cli_fail("cannot follow the run for its dashboards: %s", strerror(errno));
    if (ends[0] >= 0) close(ends[pid ? 0 : 1]);
    if (!pid) keep_watch(plan, ends[0]);
    prctl(PR_SET_NAME, "caulk");
    return (struct lookout){pid, ends[1]};
}

void lookout_stop(struct lookout lookout)
{
    if (lookout.leash >= 0) close(lookout.leash);
    if (lookout.pid > 0) TEMP_FAILURE_RETRY(waitpid(lookout.pid, NULL, 0));
}
