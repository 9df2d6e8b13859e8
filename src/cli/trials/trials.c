#include "cli/trials/trials.h"

#include <errno.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/path.h"
#include "base/secrets.h"
#include "base/units.h"
#include "base/util.h"
#include "cli/trials/gather.h"
#include "cli/runs.h"
#include "cli/steer.h"
#include "gate/accept.h"
#include "report/terminal.h"

enum { LEAST_STEPS = 40, MANY_STEPS = 2000, SHORT_SECONDS = 10, USUAL_SECONDS = 30, LONG_SECONDS = 180 };
enum { SHOWN_ERROR_LINES = 12, LABEL_INDENT = 8 };
/* A trial waits for a server if this many looks find new refusals, and no step was taken between them. */
enum { SECONDS_BETWEEN_LOOKS = 15, MAX_IDLE_LOOKS = 4 };

int trials_open(struct trials *out, const struct trials_options *options, struct err *err)
{
    *out = (struct trials){.program = options->program, .last_step = options->steps};
    int result = sandbox_open(&out->sandbox, &options->machine, options->allows_network, err);
    return result ? result : config_load(&out->config, NULL, err);
}

void trials_close(struct trials *trials)
{
    config_free(&trials->config);
    sandbox_close(&trials->sandbox);
}

/* A run that reaches its end proves the most, so a short program is left to. */
static bool has_run_enough(const struct diagnosis *run, uint64_t steps, double seconds)
{
    bool is_filling = run->growth.limit && 2 * run->growth.filled > run->growth.limit;
    if (run->verdict == VERDICT_GROWING && is_filling && steps >= STEPS_ADVISED) return true;
    if (run->verdict == VERDICT_INCONCLUSIVE) return steps >= LEAST_STEPS && seconds >= LONG_SECONDS;
    return steps >= LEAST_STEPS && seconds >= (steps >= MANY_STEPS ? SHORT_SECONDS : USUAL_SECONDS);
}

static void show_progress(const struct trial *trial, const char *state, enum style style, bool is_final)
{
    struct terminal t = terminal_for(STDERR_FILENO);
    bool is_live = isatty(STDERR_FILENO);
    if (!is_live && !is_final) return;
    if (is_live) text_put(&t.out, "\r\x1b[K");
    terminal_printf(&t, STYLE_FRAME, "run %-*zu", LABEL_INDENT - 4, trial->number);
    if (is_final) {
        terminal_wrap(&t, STYLE_PLAIN, LABEL_INDENT, trial->label);
        terminal_put(&t, STYLE_PLAIN, state[0] ? ": " : "");
        terminal_wrap(&t, style, LABEL_INDENT, state);
        terminal_end_line(&t);
    } else {
        /* One that wrapped could not be written over. */
        bool fits = LABEL_INDENT + terminal_columns(trial->label) + 12 < t.width;
        terminal_printf(&t, STYLE_PLAIN, "%s%s%s", fits ? trial->label : "", fits ? " ... " : "", state);
    }
    terminal_flush(&t, STDERR_FILENO);
}

void trials_tell(const struct trial *trial, bool is_good, const char *outcome)
{
    struct arena arena = {0};
    show_progress(trial, secrets_without(&arena, outcome, secrets_hide), is_good ? STYLE_GOOD : STYLE_PLAIN, true);
    arena_free(&arena);
}

void trials_show_errors(const struct trial *trial)
{
    struct terminal t = terminal_for(STDERR_FILENO);
    struct arena arena = {0};
    for (char *rest = arena_printf(&arena, "\n%s", trial->errors), *line; (line = strsep(&rest, "\n"));) {
        terminal_put(&t, STYLE_PLAIN, line);
        terminal_end_line(&t);
    }
    terminal_flush(&t, STDERR_FILENO);
    arena_free(&arena);
}

struct running {
    struct trials *trials;
    const struct trial *trial;
    const char *traces, *enough;
    int second;
    steer_test *is_enough; /* NULL once it has held */
    /* As of the last look for refusals. */
    double looked;
    size_t refusals;
    uint64_t steps;
    int idle_looks;
};

static void look_for_refusals(struct running *run, double seconds)
{
    size_t refusals = isolation_refusal_mark(&run->trials->sandbox.isolation);
    struct diagnosis so_far = {0};
    if (refusals) runs_diagnose(run->traces, &so_far, &(struct err){0});
    run->idle_looks = so_far.steps != run->steps ? 0 : run->idle_looks + (refusals > run->refusals);
    run->looked = seconds;
    run->refusals = refusals;
    run->steps = so_far.steps;
    diagnosis_free(&so_far);
}

static bool should_end(void *context, double seconds)
{
    struct running *run = context;
    struct trials *trials = run->trials;
    if (seconds > run->looked + SECONDS_BETWEEN_LOOKS) look_for_refusals(run, seconds);
    if ((int)seconds > run->second) {
        run->second = (int)seconds;
        show_progress(run->trial, units_seconds(seconds).s, STYLE_PLAIN, false);
        uint64_t last_step = run->is_enough ? steer_stop_when(run->traces, run->is_enough) : 0;
        if (last_step && run->is_enough == has_run_enough) trials->last_step = last_step;
        if (last_step) run->is_enough = NULL;
    }
    return run->idle_looks == MAX_IDLE_LOOKS || !access(run->enough, F_OK) || steer_has_stopped(run->traces) ||
           (trials->patience && seconds > trials->patience);
}

static int put_in_overlay(struct sandbox *sandbox, const struct patch *patch, struct err *err)
{
    struct arena *arena = &sandbox->arena;
    int result = 0;
    for (size_t i = 0; patch && i < patch->count; i++) {
        const struct changed_file *file = &patch->files[i];
        /* Python may reach the file by the path that the user typed, or by the one without links. */
        const char *names[] = {file->path, path_resolve(arena, NULL, file->path)};
        for (size_t n = 0; n < COUNT_OF(names) && !result; n++)
            result =
                folders_put_file(arena_printf(arena, "%s/files%s", sandbox->trial, names[n]), &file->after, 0700, err);
    }
    return result;
}

static int run_variant(struct trials *trials, const struct variant *variant, struct trial *trial,
                       struct sandbox_outcome *outcome, struct err *err)
{
    struct sandbox *sandbox = &trials->sandbox;
    *trial = (struct trial){++trials->count, variant->label};
    struct running run = {
        trials, trial, sandbox_path(sandbox, "traces"), sandbox_path(sandbox, "enough"), -1, variant->is_enough};
    if (!run.is_enough && !trials->patience && !trials->last_step) run.is_enough = has_run_enough;
    struct sandbox_command command = {variant->program ? variant->program : &trials->program, variant->environment,
                                      trials->records_outputs};
    int result = sandbox_reset(sandbox, err);
    if (!result) result = put_in_overlay(sandbox, variant->marked ? variant->marked : variant->patch, err);
    if (!result) result = steer_stop_at(run.traces, trials->last_step, err);
    if (!result) result = sandbox_run(sandbox, &command, should_end, &run, outcome, err);
    if (result || run.idle_looks < MAX_IDLE_LOOKS) return result;
    return err_set(err, -EPERM,
                   "the program takes no step, and keeps trying what a trial refuses: %s; `--allow-network` permits it",
                   isolation_refused(&sandbox->isolation));
}

int trials_probe(struct trials *trials, const char *label, const struct patch *probed, struct err *err)
{
    /* The compiler cannot trace a probe. */
    struct variant variant = {label, probed, .environment = (const char *[]){"TORCHDYNAMO_DISABLE=1", NULL}};
    struct trial trial;
    int result = run_variant(trials, &variant, &trial, &(struct sandbox_outcome){0}, err);
    trials_tell(&trial, false, "");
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

int trials_run(struct trials *trials, const struct variant *variant, struct trial *out, struct err *err)
{
    struct sandbox *sandbox = &trials->sandbox;
    struct sandbox_outcome outcome = {0};
    int result = run_variant(trials, variant, out, &outcome, err);
    if (result) {
        trials_tell(out, false, "");
        return result;
    }
    struct arena *arena = &out->arena;
    struct text errors = folders_get_file(arena, sandbox_path(sandbox, "stderr"), SIZE_MAX / 2);
    out->errors = secrets_without(arena, last_lines(&errors, SHOWN_ERROR_LINES), secrets_hide);
    out->seconds = outcome.seconds;
    out->processor_seconds = outcome.processor_seconds;
    out->was_cut = outcome.was_cut;
    gather_results(sandbox, out);
    if (!variant->ignores_files) result = gather_outputs(sandbox, errors.at, out, err);
    if (result) return result;

    bool is_seen =
        !runs_diagnose_ended(sandbox_path(sandbox, "traces"), &outcome.end, variant->patch, &out->diagnosis, err);
    accept_by_config(&out->diagnosis, &trials->config);
    vec_each (member, &out->diagnosis.members) out->was_stopped |= member->ended == ENDED_STOPPED;
    out->was_cut &= !out->was_stopped;
    /* A stop kills the program, so its status says nothing. */
    if (!out->was_stopped) out->failure = describe_failure(out, &outcome, &errors);
    if (!is_seen && !out->failure) out->failure = "no Python process of it could be watched";
    return 0;
}

int trials_run_original(struct trials *trials, struct trial *out, struct err *err)
{
    int result = trials_run(trials, &(struct variant){"as it is"}, out, err);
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
