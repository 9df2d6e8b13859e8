/* explain.c: prints sections of docs/causes.md, which the build embeds. */
#include "report/report.h"

#include "base/util.h"

static const char manual[] = {
#include "causes.md.inc"
};

#define HEADING "\n## "

static const char *line_at(struct arena *arena, const char *start)
{
    return arena_copy(arena, start, strcspn(start, "\n"));
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

static const char *find_heading(const char *cause)
{
    struct arena arena = {0};
    const char *heading = strchr(cause, '\n') ? NULL : strstr(manual, arena_printf(&arena, HEADING "%s\n", cause));
    arena_free(&arena);
    return heading;
}

bool report_is_cause(const char *name)
{
    return find_heading(name) != NULL;
}

bool report_explain(const char *cause, struct terminal *t)
{
    struct arena arena = {0};
    const char *heading = find_heading(cause);
    if (heading) {
        terminal_put(t, STYLE_BOLD, cause);
        terminal_end_line(t);
    }
    bool in_code = false;
    for (const char *line = heading ? next_line(heading + 1) : ""; *line && !str_starts(line, "## ");
         line = next_line(line)) {
        if (str_starts(line, "```")) {
            in_code = !in_code;
            continue;
        }
        if (str_starts(line, HEADING)) break;
        terminal_printf(t, STYLE_PLAIN, "%s%s", in_code ? "    " : "", line_at(&arena, line));
        terminal_end_line(t);
    }
    arena_free(&arena);
    return heading != NULL;
}

void report_list_causes(struct terminal *t)
{
    enum { NAME_WIDTH = 20 };
    struct arena arena = {0};
    for (const char *heading = manual; (heading = strstr(heading, HEADING)); heading++) {
        const char *start = next_line(next_line(heading + 1)), *end = strstr(start, "\n\n");
        char *summary = arena_copy(&arena, start, end ? (size_t)(end - start) : strlen(start));
        for (char *line_end = summary; (line_end = strchr(line_end, '\n'));) *line_end = ' ';
        terminal_printf(t, STYLE_BOLD, "%-*s", NAME_WIDTH, line_at(&arena, heading + strlen(HEADING)));
        terminal_wrap(t, STYLE_PLAIN, NAME_WIDTH, summary);
        terminal_end_line(t);
    }
    arena_free(&arena);
}
