#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/runs.h"
#include "cli/screen.h"
#include "cli/tracker.h"
#include "report/top/journal.h"
#include "report/top/view.h"

enum { REFRESH_SECONDS = 1 };

static const struct command_option own_options[] = {
    {"--once", NULL, "print the view once, and exit"},
    {0},
};

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static int print_once(const struct board *board, struct err *err)
{
    struct terminal t = terminal_for(STDOUT_FILENO);
    view_page(board, &t);
    int result = output_write("-", &t.out, err);
    text_free(&t.out);
    return result;
}

static int print_changes(struct tracker *tracker, const struct board *board, struct err *err)
{
    struct journal journal = {0};
    int result = 0;
    while (!result) {
        char stamp[16];
        struct tm date;
        strftime(stamp, sizeof stamp, "%H:%M:%S", localtime_r(&(time_t){time(NULL)}, &date));
        struct text lines = {0};
        journal_put(&journal, board, stamp, &lines);
        result = output_write("-", &lines, err);
        text_free(&lines);
        if (result || board->has_ended) break;
        sleep(REFRESH_SECONDS);
        result = tracker_update(tracker, &board, err);
    }
    journal_free(&journal);
    return result;
}

static size_t scrolled(const struct view *view, enum screen_event event)
{
    switch (event) {
    case SCREEN_UP:
        return excess(view->first_row, 1);
    case SCREEN_DOWN:
        return view->first_row + 1;
    case SCREEN_PAGE_UP:
        return excess(view->first_row, view->shown_rows);
    case SCREEN_PAGE_DOWN:
        return view->first_row + view->shown_rows;
    case SCREEN_HOME:
        return 0;
    case SCREEN_END:
        return SIZE_MAX;
    default:
        return view->first_row;
    }
}

static void draw(const struct screen *screen, struct view *view, const struct board *board)
{
    struct text lines = {0};
    view->width = screen->width;
    view->height = screen->height;
    view_screen(view, board, &lines);
    screen_draw(screen, text_str(&lines));
    text_free(&lines);
}

static int show(struct tracker *tracker, const struct board *board, struct err *err)
{
    struct screen screen;
    struct view view = {.colour = terminal_for(STDOUT_FILENO).colour};
    int result = screen_open(&screen, err);
    if (result) return result;
    for (uint64_t due = now_ms() + REFRESH_SECONDS * 1000; !result;) {
        draw(&screen, &view, board);
        enum screen_event event = screen_wait(&screen, (int)excess(due, now_ms()));
        if (event == SCREEN_QUIT) break;
        view.first_row = scrolled(&view, event);
        if (now_ms() < due) continue;
        result = tracker_update(tracker, &board, err);
        /* Counted from here, so that keys get their turn however long a large job takes to read. */
        due = now_ms() + REFRESH_SECONDS * 1000;
    }
    screen_close(&screen);
    return result;
}

static int top(const char *path, bool once, struct err *err)
{
    if (runs_is_snapshot(path))
        return err_set(err, -EINVAL, "%s is a snapshot, which does not change; `caulk report` reads it", path);
    struct tracker *tracker = tracker_new(path);
    const struct board *board;
    int result = tracker_update(tracker, &board, err);
    if (!result)
        result = once                    ? print_once(board, err)
                 : screen_is_available() ? show(tracker, board, err)
                                         : print_changes(tracker, board, err);
    tracker_free(tracker);
    return result;
}

static int run(struct arguments *arguments)
{
    const char *path = arguments->operands[0];
    if (path && str_ends(path, ".py"))
        return cli_fail("top shows a run that has started; use `caulk run %s`, and `caulk top` beside it", path);
    if (arguments->operand_count > 1)
        return cli_fail("top takes one trace or folder; put the traces of one run in one folder");
    struct err err;
    int result = path ? 0 : runs_latest(&arguments->arena, &path, &err);
    if (!result) result = top(path, arguments_get(arguments, "--once"), &err);
    return result ? cli_fail("%s", err.message) : 0;
}

const struct command command_top = {
    .name = "top",
    .operands = "[TRACE]",
    .summary = "a live view of a running program",
    .about = "A live view of a running program: each process's memory, trend and forecast, and the findings\n"
             "so far. TRACE is a run's folder or one trace file. Without it, the latest run that `caulk run`\n"
             "kept in its cache is used. Arrows or j and k scroll; q quits, and leaves the program running.\n"
             "Into a pipe or a file, it prints a line for each change, until the run ends.\n",
    .options = {own_options},
    .run = run,
};
