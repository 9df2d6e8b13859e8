#include "report/top/table.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"
#include "report/figures.h"
#include "report/top/phrases.h"

enum column { NAME, PID, STEPS, IN_USE, RESIDENT, PRIVATE, TREND, RATE, FORECAST, STATE, COLUMN_COUNT };
enum { GAP = 2, WIDTH_FOR_A_FULL_TREND = 100 };

struct row {
    const char *cells[COLUMN_COUNT];
    enum style style; /* of its state */
};

static const struct row headings = {
    {"process", "pid", "steps", "in use", "resident", "private", "trend", "a step", "full in", "state"}};

static const char *size_cell(struct arena *arena, uint64_t bytes)
{
    return bytes ? arena_printf(arena, "%s", BYTES(bytes)) : "";
}

/* The short form has every other bar, and keeps the latest. */
static const char *trend_cell(struct arena *arena, const struct diagnosis *d, bool is_short)
{
    struct sparkline line = figures_sparkline(d);
    struct text cell = {0};
    size_t count = strlen(line.s) / SPARKLINE_BAR_SIZE;
    for (size_t i = 0; i < count; i++)
        if (!is_short || (count - i) % 2) text_add(&cell, line.s + i * SPARKLINE_BAR_SIZE, SPARKLINE_BAR_SIZE);
    return arena_take(arena, &cell);
}

static struct row describe(struct arena *arena, const struct diagnosis *d, size_t width)
{
    struct forecast forecast = figures_forecast(d);
    struct state state = phrases_state(d);
    bool is_foreseen = forecast.is_known && d->ended == ENDED_RUNNING;
    return (struct row){
        {
            [NAME] = d->process.name,
            [PID] = arena_printf(arena, "%" PRIu64, d->process.pid),
            [STEPS] = arena_printf(arena, "%s", COUNT(d->steps)),
            [IN_USE] = size_cell(arena, d->growth.last_in_use),
            [RESIDENT] = size_cell(arena, d->growth.resident),
            [PRIVATE] = size_cell(arena, d->growth.private_bytes),
            [TREND] = trend_cell(arena, d, width && width < WIDTH_FOR_A_FULL_TREND),
            [RATE] = d->verdict == VERDICT_GROWING ? arena_printf(arena, "+%s", BYTES(figures_rate(d))) : "",
            [FORECAST] = is_foreseen ? arena_printf(arena, "%s", units_seconds(forecast.seconds).s) : "",
            [STATE] = state.text,
        },
        state.style,
    };
}

/* A width of 0 leaves the column out. */
static void choose_widths(const struct row *rows, size_t count, size_t room, size_t *widths)
{
    static const enum column least_missed[] = {PRIVATE, PID, RESIDENT, FORECAST, TREND, STEPS, RATE, IN_USE};
    size_t total = 0;
    for (size_t c = 0; c < COLUMN_COUNT; c++) {
        widths[c] = 0;
        for (size_t r = 0; r < count; r++) widths[c] = max_u64(widths[c], terminal_columns(rows[r].cells[c]));
        if (!widths[c]) continue;
        widths[c] = max_u64(widths[c], strlen(headings.cells[c]));
        total += widths[c] + GAP;
    }
    for (size_t i = 0; i < COUNT_OF(least_missed) && room && total > room + GAP; i++) {
        if (widths[least_missed[i]]) total -= widths[least_missed[i]] + GAP;
        widths[least_missed[i]] = 0;
    }
}

static void put_row(struct terminal *t, const struct row *row, const size_t *widths)
{
    for (size_t c = 0; c < COLUMN_COUNT; c++) {
        if (!widths[c]) continue;
        bool is_figure = c != NAME && c != TREND && c != STATE;
        int padding = (int)(widths[c] - terminal_columns(row->cells[c]));
        enum style style = row == &headings          ? STYLE_BOLD
                           : c == TREND              ? STYLE_FRAME
                           : c == RATE || c == STATE ? row->style
                                                     : STYLE_PLAIN;
        terminal_printf(t, STYLE_PLAIN, "%*s", is_figure ? padding : 0, "");
        terminal_put(t, style, row->cells[c]);
        terminal_printf(t, STYLE_PLAIN, "%*s", (is_figure ? 0 : padding) + GAP, "");
    }
    terminal_end_line(t);
}

void table_put(const struct board *board, struct terminal *t)
{
    struct arena arena = {0};
    size_t count = board->rows.count, widths[COLUMN_COUNT];
    struct row *rows = arena_alloc(&arena, count, sizeof *rows);
    for (size_t r = 0; r < count; r++) rows[r] = describe(&arena, board->rows.at[r], t->width);
    choose_widths(rows, count, t->width, widths);
    if (count) put_row(t, &headings, widths);
    for (size_t r = 0; r < count; r++) put_row(t, &rows[r], widths);
    if (board->finished_workers) {
        terminal_printf(t, STYLE_PLAIN, "%s%s finished worker%s", count ? "and " : "", COUNT(board->finished_workers),
                        plural(board->finished_workers));
        terminal_end_line(t);
    }
    arena_free(&arena);
}
