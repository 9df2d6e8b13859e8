#include "report/report_peak.h"

#include "base/units.h"
#include "base/util.h"
#include "diagnose/moment.h"
#include "report/peak_facts.h"
#include "report/report_modules.h"
#include "report/report_remedies.h"
#include "report/report_tables.h"

enum {
    SHOWN_DETAILS = 3,
    SHOWN_REMEDIES = 5,
    BAR_WIDTH = 20,
    TEXT_COLUMN = 13,
    DETAIL_COLUMN = 35,
    HEADLINE_INDENT = 7
};
enum { SHOWN_MODULES = 20, BRIEF_MODULES = 6, SHOWN_TENSORS = 8, BRIEF_TENSORS = 2 };

static void put_moment(const struct diagnosis *d, struct terminal *t)
{
    const struct peak *peak = &d->peak;
    const struct rec_anatomy *moment = &peak->moment;
    struct text text = {0};
    if (moment->kind == ANATOMY_OUT_OF_MEMORY && !moment->requested)
        text_printf(&text, "Memory could not be had outside PyTorch's allocator, with %s of tensors on %s,",
                    BYTES(moment->bytes), peak->device);
    else if (moment->kind == ANATOMY_OUT_OF_MEMORY)
        text_printf(&text, "%s more was asked for, with %s of tensors on %s,", BYTES(moment->requested),
                    BYTES(moment->bytes), peak->device);
    else
        text_printf(&text, "The %s was %s of tensors on %s,",
                    moment->kind == ANATOMY_STEP ? "peak" : "highest point seen", BYTES(moment->bytes), peak->device);
    struct arena arena = {0};
    if (d->activity && d->activity <= ACTIVITY_GENERATION)
        text_printf(&text, " %s", moment_when(&arena, d));
    else
        text_printf(&text, " in step %s's %s%s", units_count(moment->step).s, peak_phase_name(moment->phase),
                    moment->phase == PHASE_OPTIMIZER ? " step" : " pass");
    terminal_paragraph(t, STYLE_BOLD, text_str(&text));
    text_free(&text);
    arena_free(&arena);
    if (!peak->where) return;
    terminal_put(t, STYLE_FRAME, "  --> ");
    terminal_printf(t, STYLE_PLAIN, "%s  %s", peak->where, peak->code);
    terminal_end_line(t);
}

static void put_facts(struct passage facts, int indent, struct terminal *t)
{
    vec_each (line, &facts) terminal_item(t, STYLE_PLAIN, line->text, STYLE_BOLD, "%*s%-9s", indent, "", line->label);
}

/* A detail that only repeats its category says nothing. */
static size_t notable_details(const struct peak *peak, enum category category)
{
    const struct sized_texts *details = &peak->details[category];
    size_t count = 0;
    while (count < min_u64(details->count, SHOWN_DETAILS) && details->at[count].bytes >= peak->moment.bytes / 200)
        count++;
    return category == CATEGORY_PARAMETERS && peak->roles[ROLE_PARAMETER] == peak->parts[category] ? 0 : count;
}

static void put_part(const struct peak *peak, enum category category, bool is_brief, struct terminal *t)
{
    double share = (double)peak->parts[category] / (double)max_u64(peak->moment.bytes, peak->parts[category]);
    if (is_brief && share < 0.005) return;
    terminal_printf(t, STYLE_BOLD, "  %-16s %9s", peak_category_name(category), BYTES(peak->parts[category]));
    terminal_printf(t, STYLE_PLAIN, " %3.0f%%  ", 100 * share);
    for (int i = 0; i < (int)(share * BAR_WIDTH + 0.5); i++) terminal_put(t, STYLE_FRAME, "█");
    const struct sized_text *details = peak->details[category].at;
    size_t count = notable_details(peak, category);
    if (is_brief && count && 2 * details->bytes >= peak->parts[category]) {
        terminal_put(t, STYLE_PLAIN, REACHES(details->bytes, 0.99, peak->parts[category]) ? "  " : "  mostly ");
        terminal_wrap(t, STYLE_PLAIN, DETAIL_COLUMN, details->text);
    }
    terminal_end_line(t);
    for (size_t i = 0; !is_brief && i < count; i++)
        terminal_item(t, STYLE_PLAIN, details[i].text, STYLE_PLAIN, "  %26s       ", BYTES(details[i].bytes));
}

/* A brief report leaves the weights to the modules' rows. */
static void put_largest(struct arena *arena, const struct peak *peak, bool is_brief, struct terminal *t)
{
    size_t shown = 0;
    uint64_t last_bytes = 0;
    vec_each (tensor, &peak->largest) {
        bool is_minor = tensor->category <= CATEGORY_STATE || tensor->bytes == last_bytes ||
                        tensor->bytes * tensor->count < peak->moment.bytes / 50;
        if (!tensor->shape.text || (is_brief && is_minor) || shown == (is_brief ? BRIEF_TENSORS : SHOWN_TENSORS))
            continue;
        last_bytes = tensor->bytes;
        if (!shown++) {
            terminal_end_line(t);
            terminal_paragraph(t, STYLE_BOLD,
                               is_brief ? "The largest tensors, apart from weights:" : "The largest tensors:");
        }
        const char *text = peak_facts_tensor(arena, tensor);
        if (tensor->count > 1) text = arena_printf(arena, "each of %s: %s", COUNT(tensor->count), text);
        if (!is_brief) text = arena_printf(arena, "%s (%s)", text, peak_category_name(tensor->category));
        terminal_item(t, STYLE_PLAIN, text, STYLE_BOLD, "  %9s  ", BYTES(tensor->bytes));
    }
}

static void put_list(const struct sized_texts *list, const char *sign, struct terminal *t)
{
    for (size_t i = 0; i < min_u64(list->count, SHOWN_REMEDIES); i++)
        terminal_item(t, STYLE_PLAIN, list->at[i].text, STYLE_BOLD, "  %*s%s  ",
                      TEXT_COLUMN - 4 - (int)strlen(BYTES(list->at[i].bytes)), sign, BYTES(list->at[i].bytes));
}

static void put_composition(struct arena *arena, const struct peak *peak, bool is_brief, struct terminal *t)
{
    terminal_end_line(t);
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (peak->parts[category]) put_part(peak, category, is_brief, t);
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
    report_modules_text(peak, is_brief ? BRIEF_MODULES : SHOWN_MODULES, t);
    put_largest(arena, peak, is_brief, t);
}

static void put_remedies(const struct diagnosis *d, struct terminal *t)
{
    const struct peak *peak = &d->peak;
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

void report_peak_text(const struct diagnosis *d, bool is_brief, struct terminal *t)
{
    const struct peak *peak = &d->peak;
    if (report_peak_is_missing(peak, t)) return;
    struct arena arena = {0};
    put_moment(d, t);
    put_facts(peak_facts(&arena, d, is_brief), 2, t);
    put_remedies(d, t);
    put_composition(&arena, peak, is_brief, t);
    arena_free(&arena);
}

void report_peak_outlook(const struct diagnosis *d, struct terminal *t)
{
    struct arena arena = {0};
    /* On the host, only a job of some size has a peak to worry about. */
    if (d->peak.is_known && (d->peak.moment.device || d->peak.moment.bytes > d->growth.resident / 2))
        put_facts(peak_facts_of_fit(&arena, d), HEADLINE_INDENT, t);
    arena_free(&arena);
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

static void json_shape(struct json *json, const struct tensor_shape *shape)
{
    if (shape->rank) json_open(json, "shape", '[');
    for (size_t i = 0; i < shape->rank; i++) json_count(json, NULL, shape->sizes[i]);
    if (shape->rank)
        json_close(json, ']');
    else
        json_null(json, "shape");
    json_string(json, "dtype", shape->dtype);
}

static void json_tensor(struct json *json, const char *key, const struct tensor *tensor)
{
    json_open(json, key, '{');
    json_count(json, "bytes", tensor->bytes);
    json_count(json, "count", tensor->count);
    json_shape(json, &tensor->shape);
    json_string(json, "part", key ? NULL : peak_category_key(tensor->category));
    json_string(json, "op", tensor->op);
    json_string(json, "module", tensor->module);
    json_string(json, "at", tensor->at);
    json_close(json, '}');
}

static void json_tensors(struct json *json, const struct peak *peak)
{
    json_open(json, "largest", '[');
    vec_each (tensor, &peak->largest) json_tensor(json, NULL, tensor);
    json_close(json, ']');
    if (peak->request.bytes)
        json_tensor(json, "request", &peak->request);
    else
        json_null(json, "request");
    json_open(json, "batch", '{');
    json_shape(json, &peak->batch.shape);
    json_bool(json, "varies", peak->batch.varies);
    json_close(json, '}');
}

static void json_room(struct json *json, const struct peak *peak)
{
    const struct room *room = &peak->room;
    if (!room->limit) {
        json_null(json, "room");
        return;
    }
    json_open(json, "room", '{');
    json_count(json, "total", room->total);
    json_count(json, "limit", room->limit);
    json_count_if(json, "cached", peak->moment.requested, room->cached);
    json_count_if(json, "missing", peak->moment.requested, room->missing);
    json_count_if(json, "headroom", !peak->moment.requested, room->headroom);
    json_close(json, '}');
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
    for (enum category c = 0; c < CATEGORY_COUNT; c++)
        if (c <= CATEGORY_UNOWNED || peak->parts[c]) json_count(json, peak_category_key(c), peak->parts[c]);
    json_close(json, '}');
    json_open(json, "roles", '{');
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (peak_role_key(role) && peak->roles[role]) json_count(json, peak_role_key(role), peak->roles[role]);
    json_close(json, '}');
    json_open(json, "details", '{');
    for (enum category c = 0; c < CATEGORY_COUNT; c++)
        if ((c >= CATEGORY_ACTIVATIONS && c < CATEGORY_UNOWNED) || peak->details[c].count)
            json_list(json, peak_category_key(c), &peak->details[c]);
    json_close(json, '}');
    json_list(json, "changes", &peak->changes);
    report_remedies_json(d, json);
    json_tensors(json, peak);
    json_room(json, peak);
    report_modules_json(peak, json);
    report_tables_json(peak, json);
    json_close(json, '}');
}
