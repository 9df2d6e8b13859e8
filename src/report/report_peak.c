#include "report/report_peak.h"

#include "base/units.h"
#include "base/util.h"
#include "report/report_remedies.h"
#include "report/report_tables.h"

enum { SHOWN_DETAILS = 3, SHOWN_REMEDIES = 5, BAR_WIDTH = 20, TEXT_COLUMN = 13 };

static void put_moment(const struct diagnosis *d, struct terminal *t)
{
    const struct peak *peak = &d->peak;
    const struct rec_anatomy *moment = &peak->moment;
    struct text text = {0};
    if (moment->kind == ANATOMY_OUT_OF_MEMORY)
        text_printf(&text, "%s more was asked for, with %s of tensors on %s,", BYTES(moment->requested),
                    BYTES(moment->bytes), peak->device);
    else
        text_printf(&text, "The %s was %s of tensors on %s,",
                    moment->kind == ANATOMY_STEP ? "peak" : "highest point seen", BYTES(moment->bytes), peak->device);
    text_printf(&text, " in step %s's %s%s", units_count(moment->step).s, peak_phase_name(moment->phase),
                moment->phase == PHASE_OPTIMIZER ? " step" : " pass");
    terminal_paragraph(t, STYLE_BOLD, text_str(&text));
    text_free(&text);
    if (!peak->where) return;
    terminal_put(t, STYLE_FRAME, "  --> ");
    terminal_printf(t, STYLE_PLAIN, "%s  %s", peak->where, peak->code);
    terminal_end_line(t);
}

static void put_part(const struct peak *peak, enum category category, struct terminal *t)
{
    double share = (double)peak->parts[category] / (double)max_u64(peak->moment.bytes, peak->parts[category]);
    terminal_printf(t, STYLE_BOLD, "  %-16s %9s", peak_category_name(category), BYTES(peak->parts[category]));
    terminal_printf(t, STYLE_PLAIN, " %3.0f%%  ", 100 * share);
    for (int i = 0; i < (int)(share * BAR_WIDTH + 0.5); i++) terminal_put(t, STYLE_FRAME, "█");
    terminal_end_line(t);
    const struct sized_texts *details = &peak->details[category];
    for (size_t i = 0; i < min_u64(details->count, SHOWN_DETAILS) && details->at[i].bytes >= peak->moment.bytes / 200;
         i++)
        terminal_item(t, STYLE_PLAIN, details->at[i].text, STYLE_PLAIN, "  %26s       ", BYTES(details->at[i].bytes));
}

static void put_list(const struct sized_texts *list, const char *sign, struct terminal *t)
{
    for (size_t i = 0; i < min_u64(list->count, SHOWN_REMEDIES); i++)
        terminal_item(t, STYLE_PLAIN, list->at[i].text, STYLE_BOLD, "  %*s%s  ",
                      TEXT_COLUMN - 4 - (int)strlen(BYTES(list->at[i].bytes)), sign, BYTES(list->at[i].bytes));
}

void report_peak_text(const struct diagnosis *d, struct terminal *t)
{
    const struct peak *peak = &d->peak;
    if (report_peak_is_missing(peak, t)) return;
    put_moment(d, t);
    terminal_end_line(t);
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (peak->parts[category]) put_part(peak, category, t);
    if (!peak->moment.device && peak->moment.resident > peak->moment.bytes && peak->moment.kind != ANATOMY_STEP) {
        terminal_printf(t, STYLE_PLAIN, "  With Python, its libraries and malloc's free space, %s was resident.",
                        BYTES(peak->moment.resident));
        terminal_end_line(t);
    }
    if (peak->changes.count) {
        terminal_end_line(t);
        terminal_printf(t, STYLE_BOLD, "What step %s did not have at this point:", units_count(peak->compared_step).s);
        terminal_end_line(t);
        put_list(&peak->changes, "+", t);
    }
    report_remedies_text(d, t);
    if (d->ended != ENDED_OUT_OF_MEMORY) return;
    terminal_put(t, STYLE_PLAIN, "  ");
    terminal_wrap(t, STYLE_PLAIN, 2,
                  peak->moment.device
                      ? "empty_cache() frees none of this: it returns only what no tensor uses, and PyTorch did that "
                        "itself before it gave up."
                      : "empty_cache() frees none of this: it returns only a GPU's memory that no tensor uses.");
    terminal_end_line(t);
}

static void json_list(struct json *json, const char *key, const struct sized_texts *list)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < list->count; i++) {
        json_open(json, NULL, '{');
        json_string(json, "what", list->at[i].text);
        json_count(json, "bytes", list->at[i].bytes);
        json_close(json, '}');
    }
    json_close(json, ']');
}

const char *report_peak_key(enum category category)
{
    static const char *const keys[CATEGORY_COUNT] = {"parameters",    "gradients", "optimizer_state", "activations",
                                                     "earlier_steps", "inputs",    "temporaries",     "workspaces"};
    return keys[category];
}

void report_peak_json(const struct diagnosis *d, struct json *json)
{
    const struct peak *peak = &d->peak;
    if (!peak->is_known) {
        json_null(json, "peak");
        return;
    }
    json_open(json, "peak", '{');
    json_string(json, "device", peak->device);
    json_count(json, "bytes", peak->moment.bytes);
    json_count(json, "requested", peak->moment.requested);
    json_count(json, "step", peak->moment.step);
    json_string(json, "phase", peak_phase_name(peak->moment.phase));
    json_string(json, "at", peak->where);
    json_open(json, "parts", '{');
    for (enum category c = 0; c < CATEGORY_COUNT; c++) json_count(json, report_peak_key(c), peak->parts[c]);
    json_close(json, '}');
    json_open(json, "details", '{');
    for (enum category c = CATEGORY_ACTIVATIONS; c < CATEGORY_UNOWNED; c++)
        json_list(json, report_peak_key(c), &peak->details[c]);
    json_close(json, '}');
    json_list(json, "changes", &peak->changes);
    report_remedies_json(d, json);
    report_tables_json(peak, json);
    json_close(json, '}');
}
