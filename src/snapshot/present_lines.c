#include "snapshot/present_lines.h"

#include "base/units.h"

enum { TABLE_ROWS = 10, CELL_WIDTH = 10, PATH_WIDTH = 32, FUNCTION_WIDTH = 32 };

static bool is_separator(char c)
{
    return c == '/' || c == '\\';
}

size_t snap_shared_folder(const struct snap_model *model)
{
    if (model->sites.count == SNAP_FIRST_REAL) return 0;
    const char *first = model->sites.at[SNAP_FIRST_REAL].file;
    size_t length = strlen(first);
    vec_each (site, &model->sites) {
        size_t same = 0;
        while (site->file && same < length && site->file[same] == first[same]) same++;
        if (site->file) length = same;
    }
    while (length && !is_separator(first[length - 1])) length--;
    return length;
}

/* A long path loses folders from its start, and a long function's name its end. */
void snap_put_site(const struct page *page, uint32_t index)
{
    const struct snap_site *site = &page->model->sites.at[index];
    if (!site->file) {
        text_printf(page->out, "(%s)", site->function);
        return;
    }
    const char *whole = site->file + page->shared_folder, *path = whole;
    for (const char *c = whole; *c && strlen(path) > PATH_WIDTH; c++)
        if (is_separator(*c)) path = c;
    size_t length = strlen(site->function), shown = min_u64(length, FUNCTION_WIDTH);
    while (shown && (site->function[shown] & 0xc0) == 0x80) shown--;
    text_printf(page->out, "%s%s:%u  %.*s%s", path == whole ? "" : "…", path, site->line, (int)shown, site->function,
                shown < length ? "…" : "");
}

static void put_cell(const struct page *page, uint64_t bytes)
{
    text_printf(page->out, "%*s  ", CELL_WIDTH, bytes ? BYTES(bytes) : "-");
}

static void put_cells(const struct page *page, const struct snap_line *line)
{
    bool has_history = snap_has_history(page->analysis);
    if (has_history) put_cell(page, line->at_peak);
    put_cell(page, line->held);
    if (has_history) put_cell(page, line->total);
}

static void add_line(struct snap_line *sum, const struct snap_line *line)
{
    sum->at_peak += line->at_peak;
    sum->held += line->held;
    sum->total += line->total;
}

/* A line that has most of the memory is often a helper, and its callers say more. */
static void put_callers(const struct page *page, const struct snap_line *line)
{
    const uint32_t *callers = page->model->stacks.at[line->stack.value].callers;
    int indent = (snap_has_history(page->analysis) ? 3 : 1) * (CELL_WIDTH + 2);
    for (size_t i = 0; i < SNAP_CALLERS && callers[i]; i++) {
        text_printf(page->out, "%*s  %s ", indent, "", i ? "       from" : "called from");
        snap_put_site(page, callers[i]);
        text_put(page->out, "\n");
    }
}

/* The largest lines at the peak, and any other that holds much at the end. */
void snap_put_table(const struct page *page)
{
    const struct snap_analysis *analysis = page->analysis;
    struct snap_line all = {0}, rest = {0};
    vec_each (line, &analysis->lines) add_line(&all, line);
    text_printf(page->out, "\n%sBy the line that allocated it%s", page->bold, page->plain);
    if (page->shared_folder > 1)
        text_printf(page->out, " (in %.*s)", (int)page->shared_folder - 1, page->model->sites.at[SNAP_FIRST_REAL].file);
    text_put(page->out, snap_has_history(analysis) ? "\n   live at       still   allocated\n"
                                                     "  the peak        held    in total\n"
                                                   : "\n      held\n");
    size_t others = 0;
    for (size_t i = 0; i < analysis->lines.count; i++) {
        const struct snap_line *line = &analysis->lines.at[i];
        if ((i < TABLE_ROWS && line->at_peak >= all.at_peak / 1000) || line->held > all.held / TABLE_ROWS) {
            put_cells(page, line);
            snap_put_site(page, line->site);
            text_put(page->out, "\n");
            if (line->at_peak > all.at_peak / 2) put_callers(page, line);
        } else {
            add_line(&rest, line);
            others++;
        }
    }
    if (others) {
        put_cells(page, &rest);
        text_printf(page->out, "%s more line%s\n", COUNT(others), plural(others));
    }
    put_cells(page, &all);
    text_put(page->out, "all lines\n");
    if (snap_has_history(analysis) && analysis->levels.at[0])
        text_printf(page->out, "The history begins with %s already in use, which \"allocated in total\" leaves out.\n",
                    BYTES(analysis->levels.at[0]));
}
