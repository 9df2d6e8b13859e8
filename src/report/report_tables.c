#include "report/report_tables.h"

#include <math.h>

#include "base/units.h"
#include "base/util.h"

enum { SHOWN_ROWS = 25 };

static const char *const table_names[TABLE_COUNT] = {"line", "op", "module"};

struct phase_row {
    const char *name, *key;
    size_t offset;
};

#define PHASE_ROW(name, key, field) {name, key, offsetof(struct rec_anatomy, field)}
static const struct phase_row phase_rows[] = {
    PHASE_ROW("held before forward", "before_forward", before_forward),
    PHASE_ROW("held after forward", "after_forward", after_forward),
    PHASE_ROW("held after backward", "after_backward", after_backward),
    PHASE_ROW("held after the optimizer's step", "after_step", after_step),
    PHASE_ROW("peak in forward", "forward_peak", phase_peak[PHASE_FORWARD]),
    PHASE_ROW("peak in backward", "backward_peak", phase_peak[PHASE_BACKWARD]),
    PHASE_ROW("peak in the optimizer", "optimizer_peak", phase_peak[PHASE_OPTIMIZER]),
    PHASE_ROW("allocated in forward", "forward_allocated", phase_allocated[PHASE_FORWARD]),
    PHASE_ROW("allocated in backward", "backward_allocated", phase_allocated[PHASE_BACKWARD]),
    PHASE_ROW("allocated in the optimizer", "optimizer_allocated", phase_allocated[PHASE_OPTIMIZER]),
};

static uint64_t phase_figure(const struct rec_anatomy *step, const struct phase_row *row)
{
    return ((const uint64_t *)step)[row->offset / sizeof(uint64_t)];
}

static void put_phases(const struct peak *peak, struct terminal *t)
{
    const struct rec_anatomy *steps[] = {&peak->first_step, &peak->steady_step};
    size_t count = peak->steady_step.step ? 2 : 1;
    terminal_printf(t, STYLE_BOLD, "Tensors on %-22s", peak->device);
    for (size_t i = 0; i < count; i++)
        terminal_printf(t, STYLE_BOLD, "%*s%s", 12 - (int)strlen(COUNT(steps[i]->step)), "step ",
                        COUNT(steps[i]->step));
    terminal_end_line(t);
    for (size_t r = 0; r < COUNT_OF(phase_rows); r++) {
        if (r && phase_rows[r].name[0] != phase_rows[r - 1].name[0]) terminal_end_line(t);
        terminal_printf(t, STYLE_PLAIN, "%-33s", phase_rows[r].name);
        for (size_t i = 0; i < count; i++) {
            uint64_t bytes = phase_figure(steps[i], &phase_rows[r]);
            terminal_printf(t, STYLE_PLAIN, "%12s", bytes ? BYTES(bytes) : "-");
        }
        terminal_end_line(t);
    }
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_PLAIN, "The first step's forward figures include setting up the model and the data.");
}

/* For each time that it ran, counting one that still does. */
static double per_time(const struct rec_span *span, double bytes)
{
    return bytes / (double)max_u64(1, span->entries + (span->is_open != 0));
}

static double bytes_left(const struct rec_span *span)
{
    return ((double)span->gained - (double)span->freed) / (double)max_u64(1, span->entries);
}

static void put_named_phases(const struct peak *peak, struct terminal *t)
{
    terminal_printf(t, STYLE_BOLD, "%10s %12s %12s %12s  named phase", "times", "allocated", "peak", "left behind");
    terminal_end_line(t);
    for (const struct named_phase *phase = peak->named_phases; phase < peak->named_phases + peak->named_phase_count;
         phase++) {
        const struct rec_span *span = &phase->facts;
        double left = bytes_left(span);
        struct units size = units_bytes(fabs(left));
        terminal_printf(t, STYLE_PLAIN, "%10s %12s %12s %*s%s  ", COUNT(span->entries + (span->is_open != 0)),
                        BYTES(per_time(span, (double)span->allocated)), BYTES(span->peak), 12 - (int)strlen(size.s),
                        left <= -1 ? "-" : "", size.s);
        terminal_wrap(t, STYLE_PLAIN, t->column, phase->name);
        if (span->device) terminal_printf(t, STYLE_PLAIN, " (on %s)", phase->device);
        terminal_end_line(t);
    }
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_PLAIN,
                       "\"allocated\" and \"left behind\" are averages for one time. The peak counts all tensors alive "
                       "during the phase.");
}

static void json_named_phases(const struct peak *peak, struct json *json)
{
    json_open(json, "named_phase", '[');
    for (const struct named_phase *phase = peak->named_phases; phase < peak->named_phases + peak->named_phase_count;
         phase++) {
        const struct rec_span *span = &phase->facts;
        json_open(json, NULL, '{');
        json_string(json, "name", phase->name);
        json_string(json, "device", phase->device);
        json_count(json, "times", span->entries + (span->is_open != 0));
        json_rounded(json, "allocated", per_time(span, (double)span->allocated));
        json_count(json, "peak", span->peak);
        json_rounded(json, "left", bytes_left(span));
        json_close(json, '}');
    }
    json_close(json, ']');
}

/* A column that is empty throughout was not measured. */
static void put_row(const struct table_row *row, const struct table_row *total, enum style style, struct terminal *t)
{
    terminal_item(t, style, row->name, style, "%10s %12s %11s  ", total->allocated ? BYTES(row->allocated) : "-",
                  total->at_peak ? BYTES(row->at_peak) : "-", BYTES(row->held));
}

static struct table_row sum_from(const struct table *table, size_t first, const char *name)
{
    struct table_row sum = {name};
    for (const struct table_row *row = table->at + first; row < table->at + table->count; row++)
        sum =
            (struct table_row){name, sum.allocated + row->allocated, sum.at_peak + row->at_peak, sum.held + row->held};
    return sum;
}

void report_table_rows(const struct table *table, size_t shown, struct terminal *t)
{
    shown = min_u64(shown, table->count);
    struct table_row total = sum_from(table, 0, "total"),
                     rest = sum_from(table, shown, "(the rest; --json has them all)");
    terminal_printf(t, STYLE_BOLD, "%10s %12s %11s", "allocated", "at the peak", "still held");
    terminal_end_line(t);
    for (size_t i = 0; i < shown; i++) put_row(&table->at[i], &total, STYLE_PLAIN, t);
    if (shown < table->count) put_row(&rest, &total, STYLE_PLAIN, t);
    put_row(&total, &total, STYLE_BOLD, t);
}

static void put_table(const struct peak *peak, enum table_kind kind, struct terminal *t)
{
    terminal_printf(t, STYLE_BOLD, "Tensors on %s in step %s, by the %s that allocated them", peak->device,
                    units_count(peak->moment.step).s, kind == TABLE_OP ? "operator" : table_names[kind]);
    terminal_end_line(t);
    terminal_end_line(t);
    report_table_rows(&peak->tables[kind], SHOWN_ROWS, t);
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_PLAIN,
                       "\"allocated\" adds up the step's allocations, most of them freed at once. Only \"at the peak\" "
                       "decides what fits.");
}

bool report_peak_is_missing(const struct peak *peak, struct terminal *t)
{
    if (!peak->is_known)
        terminal_paragraph(t, STYLE_PLAIN,
                           "caulk: this trace has no record of a step or a peak: no tensor work was seen");
    return !peak->is_known;
}

bool report_is_table(const char *by)
{
    for (enum table_kind kind = 0; kind < TABLE_COUNT; kind++)
        if (str_is(by, table_names[kind])) return true;
    return str_is(by, "phase");
}

void report_table_text(const struct diagnosis *d, const char *by, struct terminal *t)
{
    if (str_is(by, "phase") && d->peak.named_phase_count) {
        put_named_phases(&d->peak, t);
        if (!d->peak.is_known) return;
        terminal_end_line(t);
    }
    if (report_peak_is_missing(&d->peak, t)) return;
    if (str_is(by, "phase")) put_phases(&d->peak, t);
    for (enum table_kind kind = 0; kind < TABLE_COUNT; kind++)
        if (str_is(by, table_names[kind])) put_table(&d->peak, kind, t);
}

void report_tables_json(const struct peak *peak, struct json *json)
{
    json_open(json, "by", '{');
    json_open(json, "phase", '[');
    const struct rec_anatomy *steps[] = {&peak->first_step, &peak->steady_step};
    for (size_t i = 0; i < COUNT_OF(steps) && steps[i]->step; i++) {
        json_open(json, NULL, '{');
        json_count(json, "step", steps[i]->step);
        for (size_t r = 0; r < COUNT_OF(phase_rows); r++)
            json_count(json, phase_rows[r].key, phase_figure(steps[i], &phase_rows[r]));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_named_phases(peak, json);
    for (enum table_kind kind = 0; kind < TABLE_COUNT; kind++) {
        json_open(json, table_names[kind], '[');
        vec_each (row, &peak->tables[kind]) {
            json_open(json, NULL, '{');
            json_string(json, "name", row->name);
            json_count(json, "allocated", row->allocated);
            json_count(json, "at_peak", row->at_peak);
            json_count(json, "held", row->held);
            json_close(json, '}');
        }
        json_close(json, ']');
    }
    json_close(json, '}');
}
