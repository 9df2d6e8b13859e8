#include "report/top/view.h"

#include "base/units.h"
#include "base/util.h"
#include "report/top/phrases.h"
#include "report/top/table.h"

/* Below this height, the title, the footer and the blank lines would crowd out what they frame. */
enum { ROOMY_HEIGHT = 10, MAX_HEADLINE_LINES = 3 };

static void put_title(const struct board *board, struct terminal *t)
{
    struct arena arena = {0};
    terminal_put(t, STYLE_BOLD, "caulk top: ");
    terminal_put(t, board->has_ended ? STYLE_WARN : STYLE_PLAIN, phrases_progress(&arena, board));
    terminal_printf(t, STYLE_PLAIN, " · %s", board->title);
    terminal_end_line(t);
    arena_free(&arena);
}

static void put_findings(const struct board *board, struct terminal *t)
{
    const struct diagnosis *run = &board->run;
    vec_each (finding, &run->findings) {
        /* Beside a fault, notes would only take its room. */
        if (finding->severity == SEVERITY_NOTE && run->findings.at->severity != SEVERITY_NOTE &&
            !finding->is_always_shown)
            continue;
        if (finding != run->findings.at && finding->severity != SEVERITY_NOTE) terminal_end_line(t);
        phrases_finding(finding, t);
    }
    vec_each (spot, &run->blind_spots) {
        terminal_put(t, STYLE_WARN, "blind spot: ");
        terminal_paragraph(t, STYLE_PLAIN, *spot);
    }
}

void view_page(const struct board *board, struct terminal *t)
{
    put_title(board, t);
    phrases_headline(board, t);
    if (!board_is_empty(board)) terminal_end_line(t);
    table_put(board, t);
    if (board->run.findings.count || board->run.blind_spots.count) terminal_end_line(t);
    put_findings(board, t);
}

/* Lines that are written, and wait for their share of the screen. */
struct pane {
    struct terminal t;
    size_t lines;
};

static struct pane pane_of(const struct view *view, const struct board *board,
                           void (*put)(const struct board *, struct terminal *))
{
    struct pane pane = {{.colour = view->colour, .width = view->width}};
    put(board, &pane.t);
    for (const char *c = text_str(&pane.t.out); *c; c++) pane.lines += *c == '\n';
    return pane;
}

/* The line is a terminal's output, so it is UTF-8, and its only escapes are styles. */
static void copy_line(const struct view *view, const char *line, struct text *out)
{
    size_t column = 0, before_last_column = out->count;
    for (size_t size; *line && *line != '\n'; line += size) {
        char character[5] = "";
        uint32_t code_point;
        size = *line == '\033' ? strcspn(line, "m") + 1 : max_u64(utf8_decode(line, &code_point), 1);
        if (*line != '\033') column += terminal_columns(memcpy(character, line, size));
        if (column > view->width) {
            text_cut(out, before_last_column);
            text_put(out, view->colour ? "…\033[0m" : "…");
            break;
        }
        text_add(out, line, size);
        if (column < view->width) before_last_column = out->count;
    }
    text_put(out, "\n");
}

static void copy_lines(const struct view *view, const struct pane *pane, size_t first, size_t count, struct text *out)
{
    const char *line = text_str(&pane->t.out);
    for (size_t i = 0; i < min_u64(first + count, pane->lines); i++, line += strcspn(line, "\n") + 1)
        if (i >= first) copy_line(view, line, out);
}

/* The headings stay while the rows scroll. On a single line, a row says more than they do. */
static void copy_table(struct view *view, const struct pane *table, size_t headings, size_t room, struct text *out)
{
    size_t shown_headings = room > 1 ? headings : 0;
    view->shown_rows = room - shown_headings;
    view->first_row = min_u64(view->first_row, excess(table->lines - headings, view->shown_rows));
    copy_lines(view, table, 0, shown_headings, out);
    copy_lines(view, table, headings + view->first_row, view->shown_rows, out);
}

static void copy_footer(const struct view *view, const struct board *board, bool findings_are_cut, struct text *out)
{
    struct terminal t = {.colour = view->colour};
    size_t rows = board->rows.count;
    terminal_put(&t, STYLE_FRAME, "q quits");
    if (view->shown_rows < rows + (board->finished_workers > 0))
        terminal_printf(&t, STYLE_FRAME, " · ↑↓ scroll: %s-%s of %s", COUNT(min_u64(view->first_row + 1, rows)),
                        COUNT(min_u64(view->first_row + view->shown_rows, rows)), COUNT(rows));
    if (findings_are_cut || board->run.findings.count)
        terminal_printf(&t, STYLE_FRAME, " · `caulk report` %s", findings_are_cut ? "has more findings" : "says more");
    copy_line(view, text_str(&t.out), out);
    text_free(&t.out);
}

void view_screen(struct view *view, const struct board *board, struct text *out)
{
    struct pane title = pane_of(view, board, put_title), headline = pane_of(view, board, phrases_headline),
                table = pane_of(view, board, table_put), findings = pane_of(view, board, put_findings);
    bool is_roomy = view->height >= ROOMY_HEIGHT;
    size_t headline_room = min_u64(headline.lines, is_roomy ? MAX_HEADLINE_LINES : 1);
    bool has_title = is_roomy || (board->has_ended && view->height > 1);
    size_t room = excess(view->height, has_title + headline_room + (is_roomy ? 3 : 0));
    /* Each of the two may take half, and whatever the other does not need. */
    size_t table_room = min_u64(table.lines, max_u64((room + 1) / 2, excess(room, findings.lines)));
    size_t findings_room = room - table_room;

    copy_lines(view, &title, 0, has_title, out);
    copy_lines(view, &headline, 0, headline_room, out);
    if (is_roomy) text_put(out, "\n");
    copy_table(view, &table, board->rows.count > 0, table_room, out);
    if (is_roomy) text_put(out, "\n");
    copy_lines(view, &findings, 0, findings_room, out);
    for (size_t i = findings.lines; i < findings_room; i++) text_put(out, "\n");
    if (is_roomy) copy_footer(view, board, findings.lines > findings_room, out);

    text_free(&title.t.out);
    text_free(&headline.t.out);
    text_free(&table.t.out);
    text_free(&findings.t.out);
}
