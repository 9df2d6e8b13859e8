#include "cli/fix/present.h"

#include <stdio.h>
#include <unistd.h>

#include "base/err.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/units.h"
#include "base/util.h"
#include "report/report.h"

enum { LABEL_WIDTH = 11 };

enum outcome present_outcome(const struct search *search)
{
    if (search->cures.count) return search->suggestions.count ? OUTCOME_PARTLY_FIXED : OUTCOME_FIXED;
    bool is_unknown = search->original->diagnosis.verdict == VERDICT_INCONCLUSIVE;
    return search->suggestions.count || is_unknown ? OUTCOME_NO_PROVEN_FIX : OUTCOME_NOTHING_TO_FIX;
}

/* For words that may quote what a trial printed. */
static const char *shown(struct search *search, const char *words)
{
    return secrets_without(&search->arena, words, secrets_hide);
}

static void put_diff(struct terminal *t, const char *diff, int indent)
{
    for (const char *at = diff, *end; *at; at = end + (*end != 0)) {
        end = strchrnul(at, '\n');
        bool is_name = str_starts(at, "--- ") || str_starts(at, "+++ ");
        enum style style = is_name ? STYLE_BOLD : *at == '-' ? STYLE_BAD : *at == '+' ? STYLE_GOOD : STYLE_PLAIN;
        struct text line = {0};
        for (const char *c = at; c < end; c++)
            if (*c != '\r' || c + 1 < end) text_add(&line, *c == '\t' ? "    " : c, *c == '\t' ? 4 : 1);
        terminal_printf(t, STYLE_PLAIN, "%*s", indent, "");
        terminal_put(t, *at == '@' ? STYLE_FRAME : style, text_str(&line));
        terminal_end_line(t);
        text_free(&line);
    }
}

static void put_row(struct terminal *t, const char *label, enum style style, const char *text)
{
    if (!text) return;
    terminal_printf(t, STYLE_BOLD, "%-*s", LABEL_WIDTH, label);
    terminal_wrap(t, style, LABEL_WIDTH, text);
    terminal_end_line(t);
}

static const char *name_finding(struct arena *arena, const struct finding *finding)
{
    const struct location *at = finding_place(finding);
    return arena_printf(arena, "%s[%s]: %s%s", report_kind(finding), cause_name(finding->cause), finding->title,
                        at->file ? arena_printf(arena, " (%s)", location_name(arena, at)) : "");
}

/* Of the bytes in use: holes in the heap are a finding of their own. */
static double growth_of(const struct diagnosis *diagnosis, bool with_holes)
{
    double rate = 0;
    vec_each (finding, &diagnosis->findings)
        if ((finding->severity == SEVERITY_LEAK || finding->is_suspect) &&
            (with_holes || finding->cause != CAUSE_HEAP_FRAGMENTED))
            rate += finding->bytes_per_step;
    return rate;
}

static const char *describe_rate(struct arena *arena, double rate)
{
    return rate > 0 ? arena_printf(arena, "%s a step", BYTES(rate)) : "none";
}

struct shown_proof present_proof(struct search *search)
{
    if (!search->cures.count) return (struct shown_proof){0};
    struct shown_proof proof = {search->diffs.shown};
    struct arena *arena = &search->arena;
    const struct diagnosis *before = &search->original->diagnosis, *after = &search->best.trial->diagnosis;
    bool cures_holes = false;
    vec_each (cure, &search->cures) {
        passage_add(&proof.lines, "fixed", name_finding(arena, cure->finding));
        passage_add(&proof.lines, "change", cure->title);
        passage_add(&proof.lines, "mind", cure->remark);
        cures_holes |= cure->finding->cause == CAUSE_HEAP_FRAGMENTED && !growth_of(before, false);
    }
    if (growth_of(before, cures_holes) > 0)
        passage_add(&proof.lines, "growth",
                    arena_printf(arena, "%s → %s", describe_rate(arena, growth_of(before, cures_holes)),
                                 describe_rate(arena, growth_of(after, cures_holes))));
    vec_each (cure, &search->cures)
        if (cure->finding->severity == SEVERITY_WASTE)
            passage_add(&proof.lines, "waste", arena_printf(arena, "%s → none", BYTES(cure->finding->bytes)));
    passage_add(&proof.lines, "peak",
                arena_printf(arena, "%s%s → %s", BYTES(proof_peak(before)),
                             search->original->failure ? " and failing" : "", BYTES(proof_peak(after))));
    passage_add(&proof.lines, "training", search->best.sameness.training);
    passage_add(&proof.lines, "output", search->best.sameness.output);
    return proof;
}

static void put_proof(struct search *search, struct terminal *t)
{
    struct shown_proof proof = present_proof(search);
    vec_each (line, &proof.lines) {
        bool is_measured = !str_is(line->label, "fixed") && !str_is(line->label, "change");
        put_row(t, line->label,
                str_is(line->label, "mind") ? STYLE_WARN
                : is_measured               ? STYLE_GOOD
                                            : STYLE_PLAIN,
                line->text);
    }
}

static const char *advice_of(struct arena *arena, const struct finding *finding)
{
    if (!finding->fix) return arena_printf(arena, "see `caulk explain %s`", cause_name(finding->cause));
    return finding->fix_reason ? arena_printf(arena, "%s (%s)", finding->fix, finding->fix_reason) : finding->fix;
}

static void put_suggestion(struct search *search, struct terminal *t, const struct suggestion *suggestion)
{
    struct arena *arena = &search->arena;
    const struct finding *finding = suggestion->finding;
    const struct location *at = finding_place(finding);
    terminal_end_line(t);
    put_row(t, "not fixed", STYLE_WARN, name_finding(arena, finding));
    put_row(t, "line", STYLE_PLAIN, at->file && at->code[0] ? at->code : NULL);
    put_row(t, "held by", STYLE_PLAIN, finding->holder_count ? finding->holders[0] : NULL);
    put_row(t, "because", STYLE_PLAIN, shown(search, suggestion->obstacle));
    put_row(t, "you could", STYLE_PLAIN, suggestion->title ? suggestion->title : advice_of(arena, finding));
    if (!suggestion->title) return;
    put_diff(t, suggestion->diffs.brief, LABEL_WIDTH);
    put_row(t, "but", STYLE_WARN, shown(search, suggestion->changes));
    put_row(t, "tried", STYLE_PLAIN, suggestion->was_measured ? "yes, and it frees the memory" : "no");
}

static void put_nothing(struct search *search, struct terminal *t)
{
    const struct diagnosis *diagnosis = &search->original->diagnosis;
    size_t accepted = 0;
    vec_each (finding, &diagnosis->findings) accepted += finding->is_accepted;
    terminal_end_line(t);
    terminal_put(t, STYLE_BOLD, "caulk: ");
    const char *words = "nothing to fix: memory is steady, and none is held needlessly";
    if (diagnosis->verdict == VERDICT_INCONCLUSIVE)
        words = arena_printf(&search->arena, "no verdict, so no fix: %s%s", diagnosis->reason,
                             search->original->was_stopped ? ". A larger --steps may tell" : "");
    else if (accepted)
        words = arena_printf(&search->arena, "nothing to fix but %zu finding%s that you accepted", accepted,
                             plural(accepted));
    terminal_wrap(t, diagnosis->verdict == VERDICT_INCONCLUSIVE ? STYLE_WARN : STYLE_GOOD, 7, words);
    terminal_end_line(t);
}

int present_text(struct search *search, bool with_diff, struct err *err)
{
    struct terminal t = terminal_for(STDERR_FILENO);
    if (search->cures.count) {
        struct text diff = search->diffs.exact;
        bool is_exact = with_diff && !isatty(STDOUT_FILENO);
        if (with_diff && !is_exact) {
            struct terminal screen = terminal_for(STDOUT_FILENO);
            terminal_end_line(&screen);
            put_diff(&screen, search->diffs.shown, 0);
            terminal_flush(&screen, STDOUT_FILENO);
        } else if (is_exact && (fwrite(text_str(&diff), 1, diff.count, stdout) < diff.count || fflush(stdout))) {
            return err_errno(err, "cannot write the diff");
        }
        terminal_end_line(&t);
        put_proof(search, &t);
        if (is_exact && search->diffs.has_secret)
            put_row(&t, "mind", STYLE_WARN,
                    "the diff holds a credential, on a line without which it would not apply. Do not share it; the "
                    "one from --json is masked");
    }
    vec_each (suggestion, &search->suggestions) put_suggestion(search, &t, suggestion);
    if (!search->cures.count && !search->suggestions.count) put_nothing(search, &t);
    terminal_flush(&t, STDERR_FILENO);
    return 0;
}

void present_ending(struct search *search, bool was_applied)
{
    const struct patch *patch = &search->best.patch;
    const char *root = patch_root(&search->arena, patch, search->trials.sandbox.folder);
    struct text words = {0};
    if (was_applied) {
        for (size_t i = 0; i < patch->count; i++)
            text_printf(&words, "%s%s", i ? ", " : "Changed ", patch->files[i].path + strlen(root));
        text_put(&words, ".");
    } else if (search->cures.count) {
        text_put(&words, "No file was changed. `--apply` writes this patch, and so does `git apply` with the diff");
        if (strlen(root) <= strlen(search->trials.sandbox.folder)) text_printf(&words, ", in %s", root);
        text_put(&words, ".");
    } else {
        text_put(&words,
                 search->suggestions.count ? "No fix was proven, and no file was changed." : "No file was changed.");
    }
    struct terminal t = terminal_for(STDERR_FILENO);
    if (search->cures.count || search->suggestions.count) terminal_end_line(&t);
    terminal_paragraph(&t, STYLE_PLAIN, text_str(&words));
    terminal_flush(&t, STDERR_FILENO);
    text_free(&words);
}

static void put_figures(struct json *json, const char *key, const struct diagnosis *diagnosis)
{
    json_open(json, key, '{');
    json_string(json, "verdict", verdict_name(diagnosis->verdict));
    json_count(json, "steps", diagnosis->steps);
    json_rounded(json, "bytes_per_step", growth_of(diagnosis, false));
    json_count(json, "peak_bytes", proof_peak(diagnosis));
    json_close(json, '}');
}

static void open_finding(struct json *json, const struct finding *finding)
{
    const struct location *at = finding_place(finding);
    json_open(json, NULL, '{');
    json_string(json, "cause", cause_name(finding->cause));
    json_string(json, "title", finding->title);
    json_string(json, "file", at->file);
    json_count(json, "line", at->line);
}

void present_json(struct search *search, bool was_applied, struct text *out)
{
    static const char *const outcomes[] = {"fixed", [OUTCOME_NO_PROVEN_FIX] = "no-proven-fix", "partly-fixed",
                                           "nothing-to-fix"};
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_int(&json, "schema", 1);
    json_string(&json, "outcome", outcomes[present_outcome(search)]);
    json_bool(&json, "applied", was_applied);
    json_count(&json, "runs", search->trials.count);
    json_string(&json, "diff", search->diffs.shown);
    put_figures(&json, "before", &search->original->diagnosis);
    put_figures(&json, "after", &search->best.trial->diagnosis);
    json_string(&json, "training", search->best.sameness.training);
    json_string(&json, "output", search->best.sameness.output);
    json_open(&json, "fixed", '[');
    vec_each (cure, &search->cures) {
        open_finding(&json, cure->finding);
        json_string(&json, "by", cure->title);
        json_string(&json, "remark", cure->remark);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_open(&json, "not_fixed", '[');
    vec_each (suggestion, &search->suggestions) {
        open_finding(&json, suggestion->finding);
        json_string(&json, "suggestion",
                    suggestion->title ? suggestion->title : advice_of(&search->arena, suggestion->finding));
        json_string(&json, "diff", suggestion->diffs.shown);
        json_string(&json, "changes", shown(search, suggestion->changes));
        json_string(&json, "obstacle", shown(search, suggestion->obstacle));
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}
