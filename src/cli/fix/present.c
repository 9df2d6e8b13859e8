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
    bool is_upstream = search->suggestions.count > 0;
    vec_each (suggestion, &search->suggestions) is_upstream &= suggestion->is_cured_upstream;
    if (is_upstream) return OUTCOME_FIXED_UPSTREAM;
    bool is_unknown = search->original->diagnosis.verdict == VERDICT_INCONCLUSIVE;
    return search->suggestions.count || is_unknown ? OUTCOME_NO_PROVEN_FIX : OUTCOME_NOTHING_TO_FIX;
}

/* For words that may quote what a trial printed. */
static const char *shown(struct search *search, const char *words)
{
    return secrets_without(&search->arena, words, secrets_hide);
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

static void add_growth(struct arena *arena, struct passage *lines, const struct trial *before,
                       const struct trial *after, bool with_holes)
{
    double rate = growth_of(&before->diagnosis, with_holes);
    if (rate > 0)
        passage_add(lines, "growth",
                    arena_printf(arena, "%s → %s", describe_rate(arena, rate),
                                 describe_rate(arena, growth_of(&after->diagnosis, with_holes))));
}

static void add_waste(struct arena *arena, struct passage *lines, const struct finding *cured)
{
    if (cured->severity == SEVERITY_WASTE)
        passage_add(lines, "waste", arena_printf(arena, "%s → none", BYTES(cured->bytes)));
    if (cured->handles.risen)
        passage_add(lines, "limits", arena_printf(arena, "%s no longer pile up", handles_name(&cured->handles)));
}

/* 0 for the host. */
static uint64_t peak_on_device(const struct trial *trial, const char *name)
{
    uint64_t peak = 0;
    vec_each (device, &trial->diagnosis.devices)
        if (str_is(device->name, name)) peak = max_u64(peak, device->peak_allocated);
    return peak;
}

/* The peak is that of the memory in which the fault was. */
static void add_peak_and_sameness(struct arena *arena, struct passage *lines, const struct finding *cured,
                                  const struct trial *before, const struct trial *after,
                                  const struct sameness *sameness)
{
    bool is_on_device = cured && peak_on_device(before, cured->device);
    uint64_t old = is_on_device ? peak_on_device(before, cured->device) : proof_peak(&before->diagnosis);
    uint64_t new = is_on_device ? peak_on_device(after, cured->device) : proof_peak(&after->diagnosis);
    passage_add(lines, "peak",
                arena_printf(arena, "%s%s → %s%s%s", BYTES(old), before->failure ? " and failing" : "", BYTES(new),
                             is_on_device ? " on " : "", is_on_device ? cured->device : ""));
    passage_add(lines, "training", sameness->training);
    passage_add(lines, "output", sameness->output);
}

static struct shown_proof users_proof(struct search *search)
{
    if (!search->cures.count) return (struct shown_proof){0};
    struct shown_proof proof = {search->diffs.shown};
    struct arena *arena = &search->arena;
    bool cures_holes = false;
    vec_each (cure, &search->cures) {
        passage_add(&proof.lines, "fixed", name_finding(arena, cure->finding));
        passage_add(&proof.lines, "change", cure->title);
        passage_add(&proof.lines, "mind", cure->remark);
        cures_holes |= cure->finding->cause == CAUSE_HEAP_FRAGMENTED &&
                       growth_of(&search->original->diagnosis, false) < cure->finding->bytes_per_step;
    }
    add_growth(arena, &proof.lines, search->original, search->best.trial, cures_holes);
    vec_each (cure, &search->cures) add_waste(arena, &proof.lines, cure->finding);
    add_peak_and_sameness(arena, &proof.lines, search->cures.count ? search->cures.at->finding : NULL, search->original,
                          search->best.trial, &search->best.sameness);
    return proof;
}

static struct shown_proof packages_proof(struct arena *arena, const struct upstream *upstream)
{
    struct shown_proof proof = {upstream->diffs.shown};
    passage_add(&proof.lines, "change", upstream->title);
    passage_add(&proof.lines, "mind", upstream->remark);
    if (upstream->unrun)
        passage_add(&proof.lines, "mind",
                    arena_printf(arena, "it also bears on %s, which this program does not run", upstream->unrun));
    add_growth(arena, &proof.lines, upstream->before, upstream->after, false);
    add_waste(arena, &proof.lines, upstream->finding);
    add_peak_and_sameness(arena, &proof.lines, upstream->finding, upstream->before, upstream->after,
                          &upstream->sameness);
    return proof;
}

struct shown_proof present_proof(struct search *search)
{
    return search->upstreams.count ? packages_proof(&search->arena, search->upstreams.at) : users_proof(search);
}

static void put_proof(struct terminal *t, struct shown_proof proof)
{
    vec_each (line, &proof.lines) {
        bool is_measured = !str_is(line->label, "fixed") && !str_is(line->label, "change");
        put_row(t, line->label,
                str_is(line->label, "mind") ? STYLE_WARN
                : is_measured               ? STYLE_GOOD
                                            : STYLE_PLAIN,
                line->text);
    }
}

static void put_upstream(struct arena *arena, struct terminal *t, const struct upstream *upstream)
{
    const struct library_line *line = &upstream->finding->kept_in;
    const char *package =
        !line->at.file ? "an installed package"
                       : arena_printf(arena, "%s%s%s", line->package, line->version[0] ? " " : "", line->version);
    terminal_end_line(t);
    put_row(t, "upstream", STYLE_PLAIN,
            arena_printf(arena, "this patch to %s cures it with no change on your side", package));
    diffs_put(t, upstream->diffs.shown, LABEL_WIDTH);
    put_proof(t, packages_proof(arena, upstream));
}

/* A finding's own advice is words, and a change that was rejected may have been just that, unless it is a library's own
 * way. */
static const char *advice_of(struct arena *arena, const struct suggestion *suggestion)
{
    const struct finding *finding = suggestion->finding;
    if (suggestion->title) return suggestion->title;
    if (suggestion->is_cured_upstream) return "patch the package, or look for a later release of it";
    if (!finding->fix || (suggestion->rejection_count && !catalogue_row(finding->remedy.kind)->is_usage))
        return arena_printf(arena, "see `caulk explain %s`", cause_name(finding->cause));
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
    for (const struct rejection *r = suggestion->rejections; r < suggestion->rejections + suggestion->rejection_count;
         r++)
        put_row(t, "rejected", STYLE_PLAIN, shown(search, arena_printf(arena, "%s: %s", r->title, r->reason)));
    put_row(t, "you could", STYLE_PLAIN, advice_of(arena, suggestion));
    if (!suggestion->title) return;
    diffs_put(t, suggestion->diffs.brief, LABEL_WIDTH);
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
    const char *words = "nothing to fix: memory is steady, and none was found to be held needlessly";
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
            diffs_put(&screen, search->diffs.shown, 0);
            terminal_flush(&screen, STDOUT_FILENO);
        } else if (is_exact && (fwrite(text_str(&diff), 1, diff.count, stdout) < diff.count || fflush(stdout))) {
            return err_errno(err, "cannot write the diff");
        }
        terminal_end_line(&t);
        put_proof(&t, users_proof(search));
        if (is_exact && search->diffs.has_secret)
            put_row(&t, "mind", STYLE_WARN,
                    "the diff holds a credential, on a line without which it would not apply. Do not share it; the "
                    "one from --json is masked");
    }
    vec_each (suggestion, &search->suggestions) put_suggestion(search, &t, suggestion);
    vec_each (upstream, &search->upstreams) put_upstream(&search->arena, &t, upstream);
    if (!search->cures.count && !search->suggestions.count) put_nothing(search, &t);
    terminal_flush(&t, STDERR_FILENO);
    return 0;
}

void present_ending(struct search *search, bool was_applied)
{
    const struct patch *patch = &search->best.patch;
    const char *root = patch_root(&search->arena, patch, search->trials.sandbox.folder);
    struct text words = {0};
    if (search->trials.sandbox.interruption) text_put(&words, "Interrupted: this is what was proven until then. ");
    if (was_applied) {
        for (size_t i = 0; i < patch->count; i++)
            text_printf(&words, "%s%s", i ? ", " : "Changed ", patch->files[i].path + strlen(root));
        text_put(&words, ".");
    } else if (search->cures.count) {
        text_put(&words, "No file was changed. `--apply` writes this patch, and so does `git apply` with the diff");
        if (strlen(root) <= strlen(search->trials.sandbox.folder)) text_printf(&words, ", in %s", root);
        text_put(&words, ".");
    } else {
        bool has_failed = search->suggestions.count && !search->upstreams.count;
        text_put(&words, has_failed ? "No fix was proven, and no file was changed." : "No file was changed.");
    }
    if (search->upstreams.count)
        text_printf(&words,
                    " caulk never changes an installed package. `--upstream FILE` writes that diff for its makers; "
                    "`patch -p1` takes it in %s.",
                    search->upstreams.at->root);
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

static void put_rejections(struct search *search, struct json *json, const struct suggestion *suggestion)
{
    json_open(json, "rejected", '[');
    for (size_t i = 0; i < suggestion->rejection_count; i++) {
        json_open(json, NULL, '{');
        json_string(json, "change", suggestion->rejections[i].title);
        json_string(json, "reason", shown(search, suggestion->rejections[i].reason));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_upstream_json(struct json *json, const struct upstream *upstream)
{
    open_finding(json, upstream->finding);
    json_string(json, "package", upstream->finding->kept_in.package);
    json_string(json, "version", upstream->finding->kept_in.version);
    json_string(json, "by", upstream->title);
    json_string(json, "remark", upstream->remark);
    json_string(json, "not_run", upstream->unrun);
    json_string(json, "diff", upstream->diffs.shown);
    put_figures(json, "after", &upstream->after->diagnosis);
    json_string(json, "training", upstream->sameness.training);
    json_string(json, "output", upstream->sameness.output);
    json_close(json, '}');
}

void present_upstream(const struct search *search, struct text *out)
{
    vec_each (upstream, &search->upstreams) text_add(out, upstream->diffs.exact.at, upstream->diffs.exact.count);
}

void present_json(struct search *search, bool was_applied, struct text *out)
{
    static const char *const outcomes[] = {"fixed", [OUTCOME_NO_PROVEN_FIX] = "no-proven-fix", "partly-fixed",
                                           "nothing-to-fix", "fixed-upstream"};
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_int(&json, "schema", 1);
    json_string(&json, "outcome", outcomes[present_outcome(search)]);
    json_bool(&json, "applied", was_applied);
    json_bool(&json, "interrupted", search->trials.sandbox.interruption);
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
        json_string(&json, "suggestion", advice_of(&search->arena, suggestion));
        json_string(&json, "diff", suggestion->diffs.shown);
        json_string(&json, "changes", shown(search, suggestion->changes));
        json_string(&json, "obstacle", shown(search, suggestion->obstacle));
        put_rejections(search, &json, suggestion);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_open(&json, "upstream", '[');
    vec_each (upstream, &search->upstreams) put_upstream_json(&json, upstream);
    json_close(&json, ']');
    json_close(&json, '}');
}
