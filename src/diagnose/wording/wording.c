#include "diagnose/wording/wording.h"

#include <assert.h>

#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "diagnose/rewrite.h"

struct voice {
    struct arena *arena;
    wording_filter *filter;
};

enum figure_type { NAME, TARGET, SOURCE, SIZE, NUMBER, DIGITS, PLURAL, RATE, SECONDS, RATIO, FLAG, INNER, INNER_FIX };

#define FIGURE(key, field, type) {#key, offsetof(struct message, field), type}
#define FIELD(field, type) FIGURE(field, field, type)

static const struct figure {
    const char *key;
    size_t offset;
    enum figure_type type;
} figures[] = {FIELD(name, NAME),
               FIELD(part, NAME),
               FIELD(type, NAME),
               FIELD(device, NAME),
               FIELD(at, NAME),
               FIELD(code, SOURCE),
               FIELD(bytes, SIZE),
               FIELD(size, SIZE),
               FIELD(whole, SIZE),
               FIELD(each, SIZE),
               FIELD(parameters, SIZE),
               FIELD(gradients, SIZE),
               FIELD(state, SIZE),
               FIELD(count, NUMBER),
               FIELD(limit, NUMBER),
               FIELD(gained, NUMBER),
               FIELD(step, NUMBER),
               FIELD(rate, RATE),
               FIELD(seconds, SECONDS),
               FIELD(ratio, RATIO),
               FIELD(flag, FLAG),
               FIELD(inner, INNER),
               FIGURE(inner_fix, inner, INNER_FIX),
               FIGURE(target, name, TARGET),
               FIGURE(value, count, DIGITS),
               FIGURE(s, count, PLURAL)};

static const char *fill(struct voice voice, const char *pattern, const struct message *m);

/* False if the message lacks the figure. A number is written all the same. */
static bool put_figure(struct voice voice, const struct figure *figure, const struct message *m, struct text *out)
{
    const void *field = (const char *)m + figure->offset;
    enum figure_type type = figure->type;
    if (type == FLAG) return m->flag;
    if (type == SIZE || type == NUMBER || type == DIGITS || type == PLURAL) {
        uint64_t number = *(const uint64_t *)field;
        if (type == DIGITS) text_printf(out, "%llu", (unsigned long long)number);
        if (type != DIGITS)
            text_put(out, type == SIZE ? BYTES(number) : type == NUMBER ? COUNT(number) : plural(number));
        return number != 0;
    }
    if (type == RATE || type == SECONDS || type == RATIO) {
        double number = *(const double *)field;
        if (type == RATIO) text_printf(out, "%.1f", number);
        if (type != RATIO) text_put(out, type == RATE ? BYTES(number) : units_seconds(number).s);
        return number > 0;
    }
    const char *text = NULL;
    if (type == INNER || type == INNER_FIX) {
        const struct catalogue_row *row = catalogue_row(m->inner ? m->inner->kind : MESSAGE_NONE);
        text = fill(voice, type == INNER ? row->text : row->fix, m->inner);
    } else if (type != SOURCE || !voice.filter) {
        text = *(const char *const *)field;
        if (text && voice.filter) text = voice.filter(voice.arena, text);
        if (text && type == TARGET && !rewrite_is_target(text)) text = NULL;
    }
    if (text) text_put(out, text);
    return text && text[0];
}

/* Takes the pattern up to its end, or that of the alternative that it is in. False if a figure in it is absent. */
static bool put_pattern(struct voice voice, const char **at, const struct message *m, struct text *out)
{
    bool is_whole = true;
    while (**at && !strchr("|]", **at)) {
        size_t start = out->count;
        if (**at == '[') {
            for (bool is_chosen = false; **at && *(*at)++ != ']';) {
                bool is_full = put_pattern(voice, at, m, out);
                if (is_full && !is_chosen) start = out->count;
                is_chosen |= is_full;
                text_cut(out, start);
            }
        } else if (**at == '{') {
            bool only_asks = (*at)[1] == '?';
            struct span key = {*at + 1 + only_asks, strchr(*at, '}')};
            const struct figure *figure = figures;
            while (figure < figures + COUNT_OF(figures) && !span_is(key, figure->key)) figure++;
            assert(figure < figures + COUNT_OF(figures));
            is_whole &= put_figure(voice, figure, m, out);
            if (only_asks) text_cut(out, start);
            *at = key.end + 1;
        } else {
            text_add(out, (*at)++, 1);
        }
    }
    return is_whole;
}

/* NULL if there is no pattern, or nothing comes of it. */
static const char *fill(struct voice voice, const char *pattern, const struct message *m)
{
    struct text out = {0};
    if (pattern) put_pattern(voice, &pattern, m, &out);
    const char *words = arena_take(voice.arena, &out);
    return words[0] ? words : NULL;
}

const char *wording_of(struct arena *arena, const struct message *message, wording_filter *filter)
{
    const char *words = fill((struct voice){arena, filter}, catalogue_row(message->kind)->text, message);
    return words ? words : "";
}

static void word_finding(struct voice voice, struct finding *finding)
{
    const struct message *what = &finding->what, *remedy = finding_remedy(finding);
    struct message title = *what;
    if (finding->is_suspect) title = MESSAGE(TITLE_SUSPECT, .rate = what->rate, .inner = what);
    if (finding->ends_with_worker) title = MESSAGE(TITLE_UNTIL_REPLACED, .inner = what);
    finding->title = wording_of(voice.arena, &title, voice.filter);
    finding->remark = fill(voice, catalogue_row(what->kind)->remark, what);
    finding->fix = fill(voice, catalogue_row(remedy->kind)->fix, remedy);
    finding->fix_reason = fill(voice, catalogue_row(remedy->kind)->fix_reason, remedy);
    finding->processes = fill(voice, catalogue_row(finding->who.kind)->text, &finding->who);

    finding->facts[0] = (struct fact){"holds", fill(voice, catalogue_row(what->kind)->holds, what)};
    finding->fact_count = finding->facts[0].text != NULL;
    for (size_t i = 0; i < finding->detail_count; i++) {
        const char *label = catalogue_row(finding->details[i]->kind)->label;
        if (i && str_is(label, catalogue_row(finding->details[i - 1]->kind)->label)) label = "";
        finding->facts[finding->fact_count++] =
            (struct fact){label, wording_of(voice.arena, finding->details[i], voice.filter)};
    }
}

void wording_apply(struct diagnosis *diagnosis, wording_filter *filter)
{
    struct voice voice = {&diagnosis->arena, filter};
    if (diagnosis->why.kind) diagnosis->reason = wording_of(voice.arena, &diagnosis->why, filter);
    vec_each (finding, &diagnosis->findings)
        if (finding->what.kind) word_finding(voice, finding);
}
