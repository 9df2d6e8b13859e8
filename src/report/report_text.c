#include "report/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/secrets.h"
#include "base/units.h"
#include "base/util.h"
#include "diagnose/advice.h"
#include "report/figures.h"
#include "report/phrasing.h"
#include "report/report_peak.h"
#include "report/report_remedies.h"
#include "report/report_simulation.h"
#include "report/report_snapshot.h"

enum { HEADLINE_INDENT = 7, MAX_SHOWN_FAULTS = 5, MAX_SHOWN_NOTES = 3, MAX_SHOWN_PATHS = 3 };

struct page {
    struct terminal *t;
    const struct diagnosis *d;
    struct arena arena;
    int gutter; /* the width of the line numbers */
};

static void put_chart(struct page *p)
{
    const char *levels = phrasing_levels(&p->arena, p->d, true);
    if (!levels) return;
    terminal_printf(p->t, STYLE_FRAME, "%*s%s", HEADLINE_INDENT, "", figures_sparkline(p->d).s);
    terminal_printf(p->t, STYLE_PLAIN, "  %s", levels);
    terminal_end_line(p->t);
}

static void put_headline(struct page *p)
{
    const struct diagnosis *d = p->d;
    struct headline headline = phrasing_headline(&p->arena, d);
    terminal_put(p->t, STYLE_BOLD, "caulk: ");
    terminal_put(p->t, headline.style, headline.claim);
    terminal_wrap(p->t, STYLE_PLAIN, HEADLINE_INDENT, headline.sequel);
    if (headline.detail[0])
        terminal_wrap(p->t, STYLE_PLAIN, HEADLINE_INDENT, arena_printf(&p->arena, " (%s)", headline.detail));
    terminal_end_line(p->t);
    if (d->ended != ENDED_OUT_OF_MEMORY || d->verdict == VERDICT_GROWING || phrasing_died_level(d)) put_chart(p);
    struct passage totals = phrasing_totals(&p->arena, d);
    vec_each (line, &totals) terminal_item(p->t, STYLE_PLAIN, line->text, STYLE_PLAIN, "%*s", HEADLINE_INDENT, "");
}

static void put_fact(struct page *p, const char *label, enum style style, const char *text)
{
    terminal_printf(p->t, STYLE_FRAME, "%*s %c ", p->gutter, "", label[0] ? '=' : ' ');
    terminal_item(p->t, style, text, STYLE_BOLD, "%-6s ", label);
}

static void put_gutter(struct page *p, const char *number)
{
    terminal_printf(p->t, STYLE_FRAME, "%*s | ", p->gutter, number);
}

static void put_line(struct page *p, const struct location *at, const char *heading, const char *remark,
                     enum style style)
{
    terminal_printf(p->t, STYLE_FRAME, "%*s--> ", p->gutter, "");
    terminal_put(p->t, STYLE_PLAIN, heading);
    terminal_end_line(p->t);
    if (!at->code[0]) return;
    put_gutter(p, "");
    terminal_end_line(p->t);
    put_gutter(p, arena_printf(&p->arena, "%" PRIu64, at->line));
    terminal_put(p->t, STYLE_PLAIN, at->code);
    terminal_end_line(p->t);
    put_gutter(p, "");
    size_t start = p->t->column, length = min_u64(terminal_columns(at->code), terminal_columns(at->statement));
    terminal_put(p->t, style, memset(arena_alloc(&p->arena, length + 1, 1), '^', length));
    if (remark && p->t->column + 1 + terminal_columns(remark) > p->t->width) {
        terminal_end_line(p->t);
        put_gutter(p, "");
    }
    if (remark)
        terminal_wrap(p->t, style, start, arena_printf(&p->arena, "%s%s", p->t->column > start ? " " : "", remark));
    terminal_end_line(p->t);
    put_gutter(p, "");
    terminal_end_line(p->t);
}

static void put_source(struct page *p, const struct finding *finding, enum style style)
{
    const struct location *at = &finding->kept_at;
    const struct library_line *in = &finding->kept_in;
    const char *heading =
        arena_printf(&p->arena, "%s%s", location_name(&p->arena, at),
                     finding->line_is_inferred ? "  (inferred: the line was not seen to keep it)" : "");
    if (!in->at.file) {
        put_line(p, at, heading, finding->remark, style);
        return;
    }
    /* A library's own thread has no call of the user's above it. */
    if (!str_is(at->file, in->at.file))
        put_line(p, at, heading, arena_printf(&p->arena, "this runs code of %s", in->package), STYLE_FRAME);
    heading = arena_printf(&p->arena, "%s  (%s%s%s)", line_name(&p->arena, in->name, in->at.line), in->package,
                           in->version[0] ? " " : "", in->version);
    put_line(p, &in->at, heading, finding->remark, style);
}

static void put_title(struct page *p, const struct finding *finding, enum style style)
{
    terminal_printf(p->t, style, "%s[%s]", report_kind(finding), cause_name(finding->cause));
    terminal_put(p->t, STYLE_PLAIN, finding->is_accepted ? " (accepted): " : ": ");
    terminal_wrap(p->t, finding->severity == SEVERITY_NOTE ? STYLE_PLAIN : STYLE_BOLD, HEADLINE_INDENT, finding->title);
}

static void put_fault(struct page *p, const struct finding *finding)
{
    enum style style = phrasing_style(finding);
    p->gutter = (int)max_u64(
        2, (uint64_t)snprintf(NULL, 0, "%" PRIu64, max_u64(finding->kept_at.line, finding->kept_in.at.line)));
    terminal_end_line(p->t);
    put_title(p, finding, style);
    terminal_end_line(p->t);
    if (finding->kept_at.file) put_source(p, finding, style);
    struct passage details = phrasing_details(&p->arena, p->d, finding);
    vec_each (line, &details) put_fact(p, line->label, STYLE_PLAIN, line->text);
    for (size_t i = 0; i < min_u64(finding->holder_count, MAX_SHOWN_PATHS); i++)
        put_fact(p, i ? "" : "path", STYLE_PLAIN, finding->holders[i]);
    const struct location *made = &finding->allocated_at;
    if (phrasing_is_made_elsewhere(finding))
        put_fact(p, "made", STYLE_PLAIN, arena_printf(&p->arena, "%s  %s", location_name(&p->arena, made), made->code));
    if (finding->fix) put_fact(p, "fix", STYLE_GOOD, finding->fix);
    if (finding->fix_reason) put_fact(p, "", STYLE_PLAIN, arena_printf(&p->arena, "(%s)", finding->fix_reason));
}

static void put_note(struct page *p, const struct finding *note, bool with_fix)
{
    put_title(p, note, STYLE_FRAME);
    if (note->kept_at.file)
        terminal_wrap(p->t, STYLE_PLAIN, HEADLINE_INDENT,
                      arena_printf(&p->arena, " (%s)", location_name(&p->arena, &note->kept_at)));
    terminal_end_line(p->t);
    if (note->fix && with_fix) terminal_item(p->t, STYLE_PLAIN, note->fix, STYLE_PLAIN, "%*s", HEADLINE_INDENT, "");
}

static void put_paragraph(struct page *p, enum style style, const char *label, const char *text)
{
    terminal_put(p->t, style, label);
    terminal_wrap(p->t, STYLE_PLAIN, label[0] ? HEADLINE_INDENT : 0, text);
    terminal_end_line(p->t);
}

static void put_next_steps(struct page *p, const struct finding *first)
{
    const char *program = p->d->program, *fixing = "";
    if (program && first->kept_at.file && !first->ended_the_run && !first->is_accepted)
        fixing = strlen(program) <= 50 && !strstr(program, SECRETS_MASK)
                     ? arena_printf(&p->arena, "`caulk fix %s` tries a change and measures it. ", program)
                     : "`caulk fix`, with the same program, tries a change and measures it. ";
    put_paragraph(p, STYLE_PLAIN, "",
                  arena_printf(&p->arena, "%s`caulk explain %s` says more.", fixing,
                               first->ended_the_run ? "second-backward" : cause_name(first->cause)));
}

void report_text(const struct diagnosis *diagnosis, struct terminal *t)
{
    struct page page = {.t = t, .d = diagnosis}, *p = &page;
    put_headline(p);
    report_simulation_answer(diagnosis, t);
    vec_each (spot, &diagnosis->blind_spots) put_paragraph(p, STYLE_WARN, "blind spot: ", *spot);
    if (phrasing_peak_leads(diagnosis)) {
        terminal_end_line(t);
        report_peak_text(diagnosis, true, t);
    } else {
        report_peak_outlook(diagnosis, t);
        if (advice_is_tight(diagnosis)) report_remedies_text(diagnosis, t);
    }
    for (size_t i = 0; diagnosis->snapshot && i < diagnosis->members.count; i++) {
        struct passage failure = report_snapshot_failure(&p->arena, &diagnosis->members.at[i]);
        passage_put(&failure, t);
    }

    size_t faults = 0, notes = 0;
    vec_each (finding, &diagnosis->findings)
        if (finding->severity != SEVERITY_NOTE && faults++ < MAX_SHOWN_FAULTS) put_fault(p, finding);
    if (faults || (diagnosis_died(diagnosis) && diagnosis->findings.count)) terminal_end_line(t);
    const struct growth *growth = &diagnosis->growth;
    if (phrasing_has_unexplained(diagnosis))
        put_paragraph(p, STYLE_WARN, "unexplained: ",
                      arena_printf(&p->arena, "%s a step of the growth", BYTES(growth->unexplained_per_step)));
    vec_each (finding, &diagnosis->findings) {
        /* Beside a fault, a note matters only if it is of a like size. */
        if (finding->severity != SEVERITY_NOTE ||
            (faults && 2 * finding->bytes < diagnosis->findings.at->bytes && !finding->is_always_shown))
            continue;
        if (notes++ < MAX_SHOWN_NOTES) put_note(p, finding, !faults || finding->is_always_shown);
    }
    if (faults > MAX_SHOWN_FAULTS)
        put_paragraph(p, STYLE_PLAIN, "",
                      arena_printf(&p->arena, "%zu smaller findings are left out; --json has them all.",
                                   faults - MAX_SHOWN_FAULTS));
    if (faults) put_next_steps(p, diagnosis->findings.at);
    if (diagnosis->snapshot) report_snapshot_text(diagnosis, t);
    report_simulation_remarks(diagnosis, t);
    arena_free(&page.arena);
}
