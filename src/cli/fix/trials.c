#include "cli/fix/trials.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/secrets.h"
#include "base/units.h"
#include "base/util.h"
#include "cli/fix/gather.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "gate/accept.h"
#include "report/terminal.h"

enum { LEAST_STEPS = 40, MANY_STEPS = 2000, SHORT_SECONDS = 10, USUAL_SECONDS = 30, LONG_SECONDS = 180 };
enum { SHOWN_ERROR_LINES = 12, LABEL_INDENT = 8 };

/* A run that reaches its end proves the most, so a short program is left to. */
static bool has_run_enough(const struct diagnosis *run, uint64_t steps, double seconds)
{
    bool is_filling = run->growth.limit && 2 * run->growth.resident > run->growth.limit;
    if (run->verdict == VERDICT_GROWING && is_filling && steps >= STEPS_ADVISED) return true;
    if (run->verdict == VERDICT_INCONCLUSIVE) return steps >= LEAST_STEPS && seconds >= LONG_SECONDS;
    return steps >= LEAST_STEPS && seconds >= (steps >= MANY_STEPS ? SHORT_SECONDS : USUAL_SECONDS);
}

static void show_progress(const struct trials *trials, const char *state, enum style style, bool is_final)
{
    struct terminal t = terminal_for(STDERR_FILENO);
    bool is_live = isatty(STDERR_FILENO);
    if (!is_live && !is_final) return;
    if (is_live) text_put(&t.out, "\r\x1b[K");
    terminal_printf(&t, STYLE_FRAME, "run %-*zu", LABEL_INDENT - 4, trials->number);
    if (is_final) {
        terminal_wrap(&t, STYLE_PLAIN, LABEL_INDENT, trials->label);
        terminal_put(&t, STYLE_PLAIN, state[0] ? ": " : "");
        terminal_wrap(&t, style, LABEL_INDENT, state);
        terminal_end_line(&t);
    } else {
        /* One that wrapped could not be written over. */
        bool fits = LABEL_INDENT + terminal_columns(trials->label) + 12 < t.width;
        terminal_printf(&t, STYLE_PLAIN, "%s%s%s", fits ? trials->label : "", fits ? " ... " : "", state);
    }
    terminal_flush(&t, STDERR_FILENO);
}

void trials_tell(struct trials *trials, bool is_good, const char *outcome)
{
    struct arena arena = {0};
    show_progress(trials, secrets_without(&arena, outcome, secrets_hide), is_good ? STYLE_GOOD : STYLE_PLAIN, true);
    arena_free(&arena);
}

struct vigil {
    struct trials *trials;
    const char *traces, *enough;
    int second;
};

static bool watch(void *context, double seconds)
{
    struct vigil *vigil = context;
    struct trials *trials = vigil->trials;
    if ((int)seconds > vigil->second) {
        vigil->second = (int)seconds;
        show_progress(trials, units_seconds(seconds).s, STYLE_PLAIN, false);
        if (!trials->patience && !trials->last_step) trials->last_step = steer_stop_when(vigil->traces, has_run_enough);
    }
    if (!access(vigil->enough, F_OK) || steer_has_stopped(vigil->traces)) return true;
    return trials->patience && seconds > trials->patience;
}

static int run(struct trials *trials, const char *label, const struct patch *sources, const char *mode,
               struct sandbox_outcome *outcome, struct err *err)
{
    struct sandbox *sandbox = &trials->sandbox;
    struct arena *arena = &sandbox->arena;
    struct vigil vigil = {trials, sandbox_path(sandbox, "traces"), sandbox_path(sandbox, "enough"), -1};
    trials->label = label;
    trials->number = ++trials->count;
    int result = sandbox_reset(sandbox, err);
    for (const struct changed_file *file = sources->files; file < sources->files + sources->count && !result; file++) {
        /* Python may reach the file by the path that the user typed, or by the one without links. */
        char real[PATH_MAX];
        const char *names[] = {file->path, realpath(file->path, real) ? real : file->path};
        for (size_t i = 0; i < COUNT_OF(names) && !result; i++)
            result =
                folders_put_file(arena_printf(arena, "%s/files%s", sandbox->trial, names[i]), &file->after, 0700, err);
    }
    if (!result) result = steer_stop_at(vigil.traces, trials->last_step, err);
    return result ? result : sandbox_run(sandbox, mode, watch, &vigil, outcome, err);
}

int trials_probe(struct trials *trials, const char *label, const struct patch *probed, struct err *err)
{
    struct sandbox_outcome outcome;
    int result = run(trials, label, probed, "probe", &outcome, err);
    trials_tell(trials, false, "");
    return result;
}

static const char *last_lines(const struct text *text, size_t count)
{
    const char *at = text->at + text->count;
    while (at > text->at && at[-1] == '\n') at--;
    while (at > text->at && (at[-1] != '\n' || --count)) at--;
    return at;
}

static const char *describe_failure(struct trial *trial, const struct sandbox_outcome *outcome,
                                    const struct text *errors)
{
    const struct rec_end *end = &outcome->end;
    struct arena *arena = &trial->arena;
    if (outcome->was_cut) return arena_printf(arena, "it did not end within %s", units_seconds(outcome->seconds).s);
    if (end->how == ENDED_OUT_OF_MEMORY) return "it was killed for memory";
    if (end->how == ENDED_SIGNAL) return arena_printf(arena, "it ended by a signal: %s", strsignal((int)end->status));
    if (!end->status) return NULL;
    const char *line = secrets_without(arena, last_lines(errors, 1), secrets_hide);
    return arena_printf(arena, "it ended with status %d%s%.*s", (int)end->status, line[0] ? ": " : "",
                        (int)min_u64(strcspn(line, "\n"), 200), line);
}

int trials_run(struct trials *trials, const char *label, const struct patch *marked, const struct patch *clean,
               struct trial *out, struct err *err)
{
    struct sandbox *sandbox = &trials->sandbox;
    struct sandbox_outcome outcome;
    *out = (struct trial){0};
    int result = run(trials, label, marked, trials->records_outputs ? "outputs" : "", &outcome, err);
    if (result) {
        trials_tell(trials, false, "");
        return result;
    }
    struct arena *arena = &out->arena;
    struct text errors = folders_get_file(arena, sandbox_path(sandbox, "stderr"), SIZE_MAX / 2);
    out->errors = secrets_without(arena, last_lines(&errors, SHOWN_ERROR_LINES), secrets_hide);
    out->seconds = outcome.seconds;
    out->processor_seconds = outcome.processor_seconds;
    result = gather_outputs(sandbox, errors.at, out, err);
    if (result) return result;

    bool is_seen = !runs_diagnose_ended(sandbox_path(sandbox, "traces"), &outcome.end, clean, &out->diagnosis, err);
    accept_by_config(&out->diagnosis, &trials->config);
    vec_each (member, &out->diagnosis.members) out->was_stopped |= member->ended == ENDED_STOPPED;
    /* A stop kills the program, so its status says nothing. */
    if (!out->was_stopped) out->failure = describe_failure(out, &outcome, &errors);
    if (!is_seen && !out->failure) out->failure = "no Python process of it could be watched";
    return 0;
}

int trials_run_original(struct trials *trials, struct trial *out, struct err *err)
{
    const struct patch none = {0};
    int result = trials_run(trials, "as it is", &none, &none, out, err);
    if (result) return result;
    trials->patience = 5 * out->seconds + 30;
    /* A patched program has to get past the place where this one died. */
    if (out->failure)
        trials->last_step = out->diagnosis.steps + STEPS_ADVISED;
    else if (!out->was_stopped)
        trials->last_step = 0;
    if (out->failure) trials->patience *= 1 + (double)STEPS_ADVISED / (double)(out->diagnosis.steps + 1);
    return 0;
}
