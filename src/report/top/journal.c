#include "report/top/journal.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"
#include "report/figures.h"
#include "report/top/phrases.h"

enum subject { SUBJECT_HEADLINE = 1, SUBJECT_WORKERS, SUBJECT_ENDING, SUBJECT_PROCESS, SUBJECT_FINDING, SUBJECT_SPOT };

struct entry {
    struct journal *journal;
    const char *stamp;
    struct text *out;
    struct terminal draft;
};

static uint64_t mix_text(uint64_t seed, const char *text)
{
    return text ? hash_mix(seed, hash_string(text)) : seed;
}

/* Writes the draft, unless its gist is what was last said on that subject. */
static void say_gist(struct entry *e, uint64_t subject, uint64_t gist)
{
    if (map_get(&e->journal->said, subject) != gist) {
        (void)map_put(&e->journal->said, subject, gist);
        for (const char *line = text_str(&e->draft.out); *line; line += strcspn(line, "\n") + 1)
            text_printf(e->out, "%s %.*s\n", e->stamp, (int)strcspn(line, "\n"), line);
    }
    text_free(&e->draft.out);
}

static void say_line(struct entry *e, uint64_t subject)
{
    terminal_end_line(&e->draft);
    say_gist(e, subject, mix_text(0, text_str(&e->draft.out)));
}

static uint64_t identity(const struct process *process)
{
    return mix_text(hash_mix(hash_mix(SUBJECT_PROCESS, process->pid), (uint64_t)process->rank), process->host);
}

static void say_process(struct entry *e, const struct diagnosis *d)
{
    struct terminal *t = &e->draft;
    terminal_printf(t, STYLE_PLAIN, "%s (pid %" PRIu64 "): %s", d->process.name, d->process.pid, phrases_state(d).text);
    if (d->steps)
        terminal_printf(t, STYLE_PLAIN, "; %s step%s, %s in use, %s resident", COUNT(d->steps), plural(d->steps),
                        BYTES(d->growth.last_in_use), BYTES(d->growth.resident));
    if (d->verdict == VERDICT_GROWING) terminal_printf(t, STYLE_PLAIN, ", +%s a step", BYTES(figures_rate(d)));
    struct forecast forecast = figures_forecast(d);
    if (forecast.is_known && d->ended == ENDED_RUNNING)
        terminal_printf(t, STYLE_PLAIN, ", full in %s", units_seconds(forecast.seconds).s);
    say_line(e, identity(&d->process));
}

/* Its figures and its costliest process keep changing, so a finding is known by its cause and its line. */
static void say_finding(struct entry *e, const struct finding *finding)
{
    uint64_t subject = mix_text(hash_mix(SUBJECT_FINDING, finding->process.worker >= 0), cause_name(finding->cause));
    subject = hash_mix(mix_text(subject, finding->kept_at.file), finding->kept_at.line);
    phrases_finding(finding, &e->draft);
    say_gist(e, hash_mix(subject, finding->severity), 1);
}

void journal_put(struct journal *journal, const struct board *board, const char *stamp, struct text *out)
{
    struct entry entry = {journal, stamp, out}, *e = &entry;
    const struct diagnosis *run = &board->run;
    vec_each (row, &board->rows) say_process(e, *row);
    if (board->finished_workers) {
        terminal_printf(&e->draft, STYLE_PLAIN, "%s finished worker%s", COUNT(board->finished_workers),
                        plural(board->finished_workers));
        say_line(e, SUBJECT_WORKERS);
    }
    /* The processes' lines follow the figures, so the headline is repeated only when it means something else. */
    phrases_headline(board, &e->draft);
    say_gist(e, SUBJECT_HEADLINE, hash_mix(hash_mix(run->verdict, run->steps > 0), (uint64_t)board->has_ended));
    vec_each (finding, &run->findings)
        if (finding->severity != SEVERITY_NOTE) say_finding(e, finding);
    vec_each (spot, &run->blind_spots) {
        terminal_printf(&e->draft, STYLE_PLAIN, "blind spot: %s", *spot);
        say_line(e, mix_text(SUBJECT_SPOT, *spot));
    }
    if (!board->has_ended) return;
    struct arena arena = {0};
    terminal_put(&e->draft, STYLE_PLAIN, phrases_progress(&arena, board));
    say_line(e, SUBJECT_ENDING);
    arena_free(&arena);
}

void journal_free(struct journal *journal)
{
    map_free(&journal->said);
}
