/* present.c: a diff as text and as JSON. */
#include "diff/diff.h"

#include "base/json.h"
#include "base/units.h"
#include "base/util.h"
#include "report/report.h"

enum { INDENT = 8, LABEL_WIDTH = 20, COLUMN_WIDTH = 15, SHOWN_SETTINGS = 12 };

static const struct {
    const char *name, *headline;
    enum style style;
} changes[] = {
    [CHANGE_NEW] = {"new", NULL, STYLE_BAD},
    [CHANGE_WORSE] = {"worse", "the later run is worse", STYLE_BAD},
    [CHANGE_UNKNOWN] = {"unknown", "the later run shows too little to tell", STYLE_WARN},
    [CHANGE_GONE] = {"gone", NULL, STYLE_GOOD},
    [CHANGE_BETTER] = {"better", "the later run is better", STYLE_GOOD},
    [CHANGE_SAME] = {"same", "the runs are alike", STYLE_PLAIN},
};

static void put_headline(const struct diff *diff, struct terminal *t)
{
    terminal_put(t, STYLE_BOLD, "caulk: ");
    terminal_put(t, changes[diff->outcome].style, changes[diff->outcome].headline);
    const char *separator = " (findings: ";
    for (enum change change = CHANGE_NEW; change <= CHANGE_SAME; change++) {
        size_t count = 0;
        vec_each (pair, &diff->pairs) count += pair->change == change;
        if (!count) continue;
        terminal_printf(t, STYLE_PLAIN, "%s%zu %s", separator, count, changes[change].name);
        separator = ", ";
    }
    terminal_put(t, STYLE_PLAIN, diff->pairs.count ? ")" : "");
    terminal_end_line(t);
}

static void put_row(struct terminal *t, enum style style, const char *label, const char *before, const char *after)
{
    terminal_end_line(t);
    terminal_printf(t, style, "%-*s%*s%*s", LABEL_WIDTH, label, COLUMN_WIDTH, before, COLUMN_WIDTH, after);
}

static void put_figure(struct arena *arena, const struct diff_figure *figure, struct terminal *t)
{
    if (figure->is_part && figure->change == CHANGE_SAME) return;
    put_row(t, STYLE_PLAIN, arena_printf(arena, "%s%s", figure->is_part ? "  " : "", figure->label),
            BYTES(figure->before), BYTES(figure->after));
    double rise = figure->after - figure->before;
    if (figure->change == CHANGE_SAME) return;
    if (figure->change == CHANGE_UNKNOWN) {
        terminal_put(t, STYLE_WARN, "   not comparable");
        return;
    }
    terminal_printf(t, figure->is_part ? STYLE_PLAIN : changes[figure->change].style, "   %s%s", rise > 0 ? "+" : "",
                    BYTES(rise));
    if (!figure->is_part && figure->before > 0 && figure->after > 0)
        terminal_printf(t, STYLE_PLAIN, " (%+.0f%%)", 100 * rise / figure->before);
}

static void put_table(struct arena *arena, const struct diff *diff, struct terminal *t)
{
    const struct diagnosis *a = diff->before, *b = diff->after;
    put_row(t, STYLE_BOLD, "", "before", "after");
    put_row(t, STYLE_PLAIN, "verdict", verdict_name(a->verdict), verdict_name(b->verdict));
    put_row(t, STYLE_PLAIN, "steps", COUNT(a->steps), COUNT(b->steps));
    if (a->ended != b->ended) put_row(t, STYLE_PLAIN, "ended", ending_name(a->ended), ending_name(b->ended));
    vec_each (figure, &diff->figures) put_figure(arena, figure, t);
    terminal_end_line(t);
}

static void put_shifts(struct arena *arena, const char *by, const struct shifts *shifts, struct terminal *t)
{
    if (!shifts->count) return;
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_BOLD, arena_printf(arena, "The change in the peak, by %s:", by));
    vec_each (shift, shifts) {
        double rise = shift->after - shift->before;
        terminal_item(t, STYLE_PLAIN,
                      arena_printf(arena, "%s (from %s to %s)", shift->name, BYTES(shift->before), BYTES(shift->after)),
                      STYLE_BOLD, "%11s  ", arena_printf(arena, "%s%s", rise > 0 ? "+" : "", BYTES(rise)));
    }
}

static const char *describe_cost(struct arena *arena, const struct finding *finding)
{
    bool leaks = finding->severity == SEVERITY_LEAK;
    return arena_printf(arena, "%s %s", BYTES(leaks ? finding->bytes_per_step : (double)finding->bytes),
                        leaks ? "a step" : "held");
}

static const char *describe_kind(struct arena *arena, const struct finding *finding)
{
    return arena_printf(arena, "%s[%s]", report_severity(finding->severity), cause_name(finding->cause));
}

static const char *describe_place(struct arena *arena, const struct finding *finding)
{
    const struct location *at = finding_place(finding);
    return at->file ? location_name(arena, at) : "";
}

static void put_detail(struct terminal *t, const char *text)
{
    terminal_item(t, STYLE_PLAIN, text, STYLE_PLAIN, "%*s", INDENT, "");
}

/* The other side of a pair, by what differs from its subject. */
static void put_other_side(struct arena *arena, const struct diff_pair *pair, struct terminal *t)
{
    const struct finding *subject = diff_subject(pair), *other = subject == pair->after ? pair->before : pair->after;
    if (!other) return;
    const char *kind = describe_kind(arena, other), *place = describe_place(arena, other);
    bool is_other_kind = !str_is(kind, describe_kind(arena, subject));
    bool has_moved = place[0] && !str_is(place, describe_place(arena, subject));
    if (!is_other_kind && !has_moved && pair->change == CHANGE_SAME) return;
    struct text text = {0};
    text_put(&text, other == pair->before ? "was" : "now");
    if (is_other_kind) text_printf(&text, " %s%s", kind, has_moved ? "" : ",");
    if (has_moved) text_printf(&text, " at %s%s", place, is_other_kind || pair->change != CHANGE_SAME ? "," : "");
    if (is_other_kind || pair->change != CHANGE_SAME) text_printf(&text, " %s", describe_cost(arena, other));
    put_detail(t, arena_take(arena, &text));
}

static void put_pair(struct arena *arena, const struct diff_pair *pair, struct terminal *t)
{
    const struct finding *finding = diff_subject(pair);
    const struct location *at = finding_place(finding);
    terminal_end_line(t);
    terminal_printf(t, changes[pair->change].style, "%-*s", INDENT, changes[pair->change].name);
    terminal_put(t, STYLE_BOLD, describe_kind(arena, finding));
    terminal_put(t, STYLE_PLAIN, finding->is_accepted ? " (accepted): " : ": ");
    terminal_wrap(t, STYLE_PLAIN, INDENT,
                  arena_printf(arena, "%s (%s)", finding->title, describe_cost(arena, finding)));
    terminal_end_line(t);
    if (at->file) put_detail(t, arena_printf(arena, "%s  %s", describe_place(arena, finding), at->code));
    put_other_side(arena, pair, t);
    if (pair->change <= CHANGE_WORSE && finding->fix && !finding->is_accepted)
        put_detail(t, arena_printf(arena, "fix: %s", finding->fix));
}

/* Those that both runs have come first, as one more import brings many packages. */
static void put_settings(struct arena *arena, const struct diff *diff, bool are_packages, struct terminal *t)
{
    size_t count = 0;
    for (int is_shared = 1; is_shared >= 0; is_shared--) {
        vec_each (setting, &diff->settings) {
            if (setting->is_package != are_packages || (setting->before && setting->after) != is_shared) continue;
            if (!count++) {
                terminal_end_line(t);
                terminal_paragraph(t, STYLE_BOLD, are_packages ? "packages that differ" : "settings that differ");
            }
            const char *absent = are_packages ? "not imported" : "absent";
            if (count <= SHOWN_SETTINGS)
                terminal_item(t, STYLE_PLAIN,
                              arena_printf(arena, "%s: %s → %s", setting->name,
                                           setting->before ? setting->before : absent,
                                           setting->after ? setting->after : absent),
                              STYLE_PLAIN, "  ");
        }
    }
    if (count > SHOWN_SETTINGS)
        terminal_paragraph(t, STYLE_PLAIN,
                           arena_printf(arena, "  and %zu more; --json has them all", count - SHOWN_SETTINGS));
}

void diff_text(const struct diff *diff, struct terminal *t)
{
    struct arena arena = {0};
    put_headline(diff, t);
    put_table(&arena, diff, t);
    put_shifts(&arena, "module", &diff->modules, t);
    put_shifts(&arena, "operator", &diff->operators, t);
    vec_each (pair, &diff->pairs) put_pair(&arena, pair, t);
    put_settings(&arena, diff, true, t);
    put_settings(&arena, diff, false, t);
    if (diff->caveats.count) terminal_end_line(t);
    vec_each (caveat, &diff->caveats) terminal_item(t, STYLE_PLAIN, *caveat, STYLE_WARN, "note: ");
    arena_free(&arena);
}

static void json_run(struct json *json, const char *key, const struct diagnosis *run)
{
    json_open(json, key, '{');
    json_string(json, "verdict", verdict_name(run->verdict));
    json_string(json, "ended", ending_name(run->ended));
    json_count(json, "steps", run->steps);
    json_close(json, '}');
}

static void json_figures(struct json *json, const char *key, const struct diff *diff, bool parts)
{
    json_open(json, key, '{');
    vec_each (figure, &diff->figures) {
        if (figure->is_part != parts) continue;
        json_open(json, figure->key, '{');
        json_rounded(json, "before", figure->before);
        json_rounded(json, "after", figure->after);
        json_string(json, "change", changes[figure->change].name);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void json_shifts(struct json *json, const char *key, const struct shifts *shifts)
{
    json_open(json, key, '[');
    vec_each (shift, shifts) {
        json_open(json, NULL, '{');
        json_string(json, "name", shift->name);
        json_rounded(json, "before", shift->before);
        json_rounded(json, "after", shift->after);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void json_side(struct json *json, const char *key, const struct finding *finding)
{
    if (!finding) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '{');
    report_finding_json(finding, json);
    json_close(json, '}');
}

static void json_settings(struct json *json, const char *key, const struct diff *diff, bool are_packages)
{
    json_open(json, key, '{');
    vec_each (setting, &diff->settings) {
        if (setting->is_package != are_packages) continue;
        json_open(json, setting->name, '{');
        json_string(json, "before", setting->before);
        json_string(json, "after", setting->after);
        json_close(json, '}');
    }
    json_close(json, '}');
}

void diff_json(const struct diff *diff, struct text *out)
{
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_int(&json, "schema", 1);
    json_string(&json, "outcome", changes[diff->outcome].name);
    json_int(&json, "exit_status", diff_exit_status(diff));
    json_run(&json, "before", diff->before);
    json_run(&json, "after", diff->after);
    json_figures(&json, "figures", diff, false);
    json_figures(&json, "peak_parts", diff, true);
    json_shifts(&json, "peak_modules", &diff->modules);
    json_shifts(&json, "peak_operators", &diff->operators);
    json_open(&json, "findings", '[');
    vec_each (pair, &diff->pairs) {
        json_open(&json, NULL, '{');
        json_string(&json, "change", changes[pair->change].name);
        json_side(&json, "before", pair->before);
        json_side(&json, "after", pair->after);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_settings(&json, "packages", diff, true);
    json_settings(&json, "settings", diff, false);
    json_open(&json, "caveats", '[');
    vec_each (caveat, &diff->caveats) json_string(&json, NULL, *caveat);
    json_close(&json, ']');
    json_close(&json, '}');
}
