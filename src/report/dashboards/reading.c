/* reading.c: gauges as one entry in an experiment tracker: a step, numbers by their names, and the findings as text. */
#include "report/dashboards/gauges.h"

#include <ctype.h>

#include "base/json.h"
#include "base/util.h"
#include "report/phrasing.h"
#include "report/report.h"
#include "report/shareable.h"

/* MLflow takes names of 250 characters, and tags of 5,000. */
enum { LONGEST_PART = 150, LONGEST_LINE = 240, LONGEST_TEXT = 3400 };

/* MLflow allows few signs in a name, and its file store makes a path of it. */
static const char *name_of(struct arena *arena, const struct gauge *gauge)
{
    if (!gauge->part) return arena_printf(arena, "caulk/%s", gauge->name);
    char *part = arena_printf(arena, "%.*s", LONGEST_PART, gauge->part);
    for (char *c = part; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-') *c = '_';
    return arena_printf(arena, "caulk/%s/%s", gauge->name, part);
}

static void put_line(struct terminal *t, struct arena *arena, const char *label, const char *text)
{
    if (!text || !text[0]) return;
    terminal_printf(t, STYLE_PLAIN, "%s%.*s", label, LONGEST_LINE, shareable_code(arena, text));
    terminal_end_line(t);
}

static void put_finding(struct terminal *t, struct arena *arena, const struct gauge *gauge)
{
    const struct finding *finding = gauge->finding;
    const struct location *at = finding_place(finding);
    put_line(t, arena, arena_printf(arena, "%s%s: ", finding->is_accepted ? "accepted " : "", report_kind(finding)),
             gauge->part);
    put_line(t, arena, "  ", finding->title);
    put_line(t, arena, "  line    ", at->file ? at->code : NULL);
    put_line(t, arena, "  inside  ", phrasing_library(arena, finding));
    put_line(t, arena, "  holder  ", finding->holder_count ? finding->holders[0] : NULL);
    put_line(t, arena, "  fix     ", finding->fix);
}

void gauges_reading(const struct gauges *gauges, struct text *out)
{
    struct arena arena = {0};
    struct terminal findings = {0};
    struct json json = {.out = out, .compact = true};
    json_open(&json, NULL, '{');
    json_count(&json, "step", gauges->steps);
    json_open(&json, "values", '{');
    vec_each (gauge, &gauges->list) {
        /* A tracker knows that itself. */
        if (!str_is(gauge->name, "running")) json_rounded(&json, name_of(&arena, gauge), gauge->value);
        if (gauge->finding && findings.out.count < LONGEST_TEXT) put_finding(&findings, &arena, gauge);
    }
    json_close(&json, '}');
    json_string(&json, "findings", arena_take(&arena, &findings.out));
    json_close(&json, '}');
    arena_free(&arena);
}
