#include "report/report_remedies.h"

#include "base/units.h"
#include "base/util.h"
#include "diagnose/advice.h"

enum { SHOWN_REMEDIES = 5, TEXT_COLUMN = 13 };

static const char *const sufficiencies[] = {
    [SUFFICIENCY_ENOUGH] = "enough", [SUFFICIENCY_PERHAPS] = "may be enough", [SUFFICIENCY_NOT_ENOUGH] = "not enough"};

static const char *describe_room(struct arena *arena, const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    uint64_t need = load_peak(&peak->load);
    if (advice_is_tight(d))
        return arena_printf(arena, "It nearly does not fit: its tensors take %s of the %s that there is room for. ",
                            BYTES(peak->moment.bytes), BYTES(peak->tensor_room));
    if (!diagnosis_died(d) || !peak->tensor_room || need <= peak->tensor_room) return "";
    return arena_printf(arena, "Its tensors need %s%s, which is %s more than there is room for. ",
                        peak->load.is_partial ? "at least " : "", BYTES(need), BYTES(need - peak->tensor_room));
}

void report_remedies_text(const struct diagnosis *d, struct terminal *t)
{
    const struct sized_texts *remedies = &d->peak.remedies;
    if (!remedies->count) return;
    struct arena arena = {0};
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_BOLD,
                       arena_printf(&arena, "%sWhat would %s, by about this much:", describe_room(&arena, d),
                                    d->ended == ENDED_OUT_OF_MEMORY ? "make it fit" : "lower it"));
    for (const struct sized_text *at = remedies->at; at < remedies->at + min_u64(remedies->count, SHOWN_REMEDIES); at++)
        terminal_item(t, STYLE_PLAIN,
                      at->sufficiency ? arena_printf(&arena, "%s: %s", sufficiencies[at->sufficiency], at->text)
                                      : at->text,
                      STYLE_BOLD, "  %*s%s  ", TEXT_COLUMN - 4 - (int)strlen(BYTES(at->bytes)), "-", BYTES(at->bytes));
    if (d->program && diagnosis_died(d))
        terminal_item(t, STYLE_PLAIN,
                      arena_printf(&arena, "`caulk fit %s` combines such changes, and tries them.", d->program),
                      STYLE_PLAIN, "  ");
    arena_free(&arena);
}

void report_remedies_json(const struct diagnosis *d, struct json *json)
{
    json_open(json, "remedies", '[');
    vec_each (remedy, &d->peak.remedies) {
        json_open(json, NULL, '{');
        json_string(json, "what", remedy->text);
        json_count(json, "bytes", remedy->bytes);
        if (remedy->sufficiency) json_string(json, "outcome", sufficiencies[remedy->sufficiency]);
        json_close(json, '}');
    }
    json_close(json, ']');
}
