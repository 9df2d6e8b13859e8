#include "report/html/summary.h"

#include "base/units.h"
#include "base/util.h"
#include "report/html/markup.h"
#include "report/phrasing.h"
#include "report/report.h"
#include "report/report_snapshot.h"

enum { MAX_BLIND_SPOTS = 20 };

static const char *tone_of(enum style style)
{
    return style == STYLE_BAD ? "bad" : style == STYLE_WARN ? "warn" : style == STYLE_GOOD ? "good" : "calm";
}

/* A fix is a statement or advice. Advice starts with two words, and Python does that only after a keyword. */
static bool is_statement(const char *fix)
{
    static const char *const keywords[] = {"del ", "with ", "return ", "yield ", "if ", "for ", "else", "await "};
    if (strchr(fix, '`')) return false;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (str_starts(fix, keywords[i])) return true;
    const char *after = fix + strspn(fix, "abcdefghijklmnopqrstuvwxyz");
    return after[0] != ' ' || (after[1] && strchr("=+-*/|&^@%<>:", after[1]));
}

static void put_fix(struct text *out, const char *fix, const char *reason)
{
    markup(out, "<div class=\"fix\"><span>Fix</span>");
    markup(out, is_statement(fix) ? "<code>%s</code>" : "<p>%P</p>", fix);
    if (reason) markup(out, "<small>%p</small>", reason);
    markup(out, "</div>\n");
}

static void put_lead(struct text *out, const struct finding *finding)
{
    const struct location *at = &finding->kept_at;
    markup(out, "<div class=\"lead %s\"><p class=\"title\">%P%s</p>\n", tone_of(phrasing_style(finding)),
           finding->title, finding->is_accepted ? " (accepted)" : "");
    if (at->file)
        markup(out, "<div class=\"fault\"><span>Line</span><code>%s</code><small>%L%s</small></div>\n", at->code, at,
               finding->line_is_inferred ? ", inferred: the line was not seen to keep it" : "");
    else if (finding->allocated_at.file)
        markup(out, "<div class=\"fault\"><span>Made</span><code>%L</code></div>\n", &finding->allocated_at);
    const struct library_line *in = &finding->kept_in;
    if (in->at.file)
        markup(out, "<div class=\"fault\"><span>Library</span><code>%s</code><small>%L, in %s %s</small></div>\n",
               in->at.code, &(struct location){in->name, in->at.line, "", "", ""}, in->package, in->version);
    if (finding->fix && finding->severity != SEVERITY_NOTE) put_fix(out, finding->fix, finding->fix_reason);
    markup(out, "</div>\n");
}

static void put_remedy(struct text *out, struct arena *arena, const struct peak *peak)
{
    markup(out, "<div class=\"lead bad\"><p class=\"title\">");
    if (peak->moment.requested) markup(out, "%s more was asked for, with ", BYTES(peak->moment.requested));
    markup(out, "%s of tensors on %s</p>\n", BYTES(peak->moment.bytes), peak->device);
    if (peak->where)
        markup(out, "<div class=\"fault\"><span>Line</span><code>%s</code><small>%s</small></div>\n", peak->code,
               peak->where);
    if (peak->remedies.count)
        put_fix(out, peak->remedies.at->text, arena_printf(arena, "saves about %s", BYTES(peak->remedies.at->bytes)));
    markup(out, "</div>\n");
}

static void put_figures(struct text *out, struct arena *arena, const struct diagnosis *d, const char *detail)
{
    markup(out, "<ul class=\"figures\">");
    if (detail[0]) markup(out, "<li>%p</li>", detail);
    /* That peak is of the steps that ended, and the one that a run died in may have gone far higher. */
    const char *levels = phrasing_levels(arena, d, !phrasing_peak_leads(d));
    if (levels) markup(out, "<li>%p</li>", levels);
    struct passage totals = phrasing_totals(arena, d);
    vec_each (line, &totals) markup(out, "<li>%p</li>", line->text);
    markup(out, "</ul>\n");
}

static void put_lines(struct text *out, const struct passage *passage)
{
    markup(out, "<dl>\n");
    vec_each (line, passage) {
        if (line->label[0]) markup(out, "<dt>%P</dt>", line->label);
        markup(out, "<dd>%p</dd>\n", line->text);
    }
    markup(out, "</dl>\n");
}

static void put_passage(struct text *out, struct passage passage, enum style style)
{
    if (!passage.count) return;
    markup(out, "<article class=\"finding %s\">\n<h3>%p</h3>\n", tone_of(style), passage.heading);
    put_lines(out, &passage);
    markup(out, "</article>\n");
}

void summary_put_title(struct text *out, const struct diagnosis *d)
{
    struct arena arena = {0};
    struct headline headline = phrasing_headline(&arena, d);
    markup(out, "<title>caulk: %s%s</title>\n", headline.claim, headline.sequel);
    arena_free(&arena);
}

void summary_put_verdict(struct text *out, const struct diagnosis *d)
{
    struct arena arena = {0};
    struct headline headline = phrasing_headline(&arena, d);
    markup(out, "<section id=\"verdict\" class=\"%s\">\n<h1>%P<span>%p</span></h1>\n", tone_of(headline.style),
           headline.claim, headline.sequel);
    put_figures(out, &arena, d, headline.detail);
    const struct finding *first = d->findings.count ? d->findings.at : NULL;
    if (first && (first->severity != SEVERITY_NOTE || !phrasing_peak_leads(d)))
        put_lead(out, first);
    else if (phrasing_peak_leads(d))
        put_remedy(out, &arena, &d->peak);
    for (size_t i = 0; i < min_u64(d->blind_spots.count, MAX_BLIND_SPOTS); i++)
        markup(out, "<p class=\"caveat\"><b>Blind spot</b> %P</p>\n", d->blind_spots.at[i]);
    if (phrasing_has_unexplained(d))
        markup(out, "<p class=\"caveat\"><b>Unexplained</b> %s a step of the growth</p>\n",
               BYTES(d->growth.unexplained_per_step));
    for (size_t i = 0; d->snapshot && i < d->members.count; i++) {
        put_passage(out, report_snapshot_failure(&arena, &d->members.at[i]), STYLE_BAD);
        put_passage(out, report_snapshot_suspects(&arena, &d->members.at[i]), STYLE_WARN);
    }
    markup(out, "</section>\n");
    arena_free(&arena);
}

void summary_put_reserves(struct text *out, const struct diagnosis *d)
{
    if (!d->snapshot || !d->snapshot->is.device) return;
    struct arena arena = {0};
    markup(out, "<section id=\"reserve\">\n<h2>The allocator</h2>\n");
    vec_each (device, &d->members) put_passage(out, report_snapshot_reserve(&arena, device), STYLE_FRAME);
    markup(out, "</section>\n");
    arena_free(&arena);
}

static void put_finding(struct text *out, struct arena *arena, const struct diagnosis *d, const struct finding *finding,
                        const struct text *exhibit)
{
    markup(out, "<article class=\"finding %s\">\n<p class=\"kind\"><b>%s</b> %s%s</p>\n<h3>%P</h3>\n",
           tone_of(phrasing_style(finding)), report_kind(finding), cause_name(finding->cause),
           finding->is_accepted ? ", accepted" : "", finding->title);
    text_put(out, text_str(exhibit));
    struct passage details = phrasing_details(arena, d, finding);
    if (!finding->processes && d->members.count > 1 && !d->snapshot) passage_add(&details, "in", finding->process.name);
    if (finding->line_is_inferred)
        passage_add(&details, "line", "inferred from the source: it was not seen to keep the memory");
    if (finding->severity == SEVERITY_NOTE) passage_add(&details, "hint", finding->fix);
    put_lines(out, &details);
    if (finding->fix && finding->severity != SEVERITY_NOTE) put_fix(out, finding->fix, finding->fix_reason);
    markup(out, "</article>\n");
}

void summary_put_findings(struct text *out, const struct diagnosis *d, const struct text *exhibits)
{
    if (!d->findings.count) return;
    struct arena arena = {0};
    markup(out, "<section id=\"findings\">\n<h2>Findings</h2>\n");
    for (size_t i = 0; i < min_u64(d->findings.count, MAX_SHOWN_FINDINGS); i++)
        put_finding(out, &arena, d, &d->findings.at[i], &exhibits[i]);
    if (d->findings.count > MAX_SHOWN_FINDINGS)
        markup(out, "<p class=\"hint\">%s smaller findings are left out; <code>--json</code> has them all.</p>\n",
               COUNT(d->findings.count - MAX_SHOWN_FINDINGS));
    markup(out, "</section>\n");
    arena_free(&arena);
}
