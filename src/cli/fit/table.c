#include "cli/fit/table.h"

#include <math.h>

#include "base/json.h"
#include "base/path.h"
#include "base/units.h"
#include "base/util.h"
#include "card/models.h"
#include "cli/trials/diffs.h"

enum { CHANGE_COLUMN = 34, INDENT = 2, MOST_UNREACHED = 4, MOST_CARDS = 4096 };
/* What a card needs beside a job's reserve: the context, and what is in doubt. */
#define OVERHEAD_BYTES (900 * MB)

struct writing {
    struct fitting *fitting;
    struct arena *arena;
    const struct machine *machine;
    struct terminal *t;
};

const struct option *table_best(const struct fitting *fitting)
{
    bool has_one = fitting->options.count && fitting->options.at[0]->measure->outcome == FIT_FITS;
    return has_one ? fitting->options.at[0] : NULL;
}

static uint64_t need_of(const struct measure *m)
{
    return m->load.is_partial ? max_u64(m->demand.reserved, load_peak(&m->load)) : m->demand.reserved;
}

/* Relative to the original's; 0 if either is unknown. A simulated card's time says nothing. */
static double cost_of(const struct fitting *fitting, const struct measure *m, bool in_time)
{
    const struct tally *before = &fitting->original->tally, *after = &m->tally;
    if (in_time)
        return before->pace > 0 && !fitting->search.trials.sandbox.machine.card_option ? after->pace / before->pace : 0;
    return before->work > 0 ? after->work / before->work : 0;
}

static void put_note(const struct writing *w, enum style style, const char *text)
{
    terminal_item(w->t, style, text, STYLE_PLAIN, "%*s", INDENT, "");
}

static const char *describe_room(const struct writing *w)
{
    const struct card *card = &w->machine->card;
    const struct measure *m = w->fitting->original;
    if (w->machine->card_option)
        return arena_printf(w->arena, "; the %s has %s", strchr(card->name, '=') ? "card" : card->name,
                            BYTES(card->bytes));
    const struct diagnosis *run = &m->trial->diagnosis;
    uint64_t limit = run->peak.moment.device ? run->peak.tensor_room : run->growth.limit;
    return limit ? arena_printf(w->arena, "; there is room for %s", BYTES(limit)) : "";
}

static void put_headline(const struct writing *w, enum conclusion conclusion)
{
    const struct fitting *fitting = w->fitting;
    const struct measure *m = fitting->original;
    const struct option *best = table_best(fitting);
    size_t ways = 0;
    vec_each (option, &fitting->options) ways += (*option)->measure->outcome == FIT_FITS;
    const char *so_far = conclusion == CONCLUSION_INTERRUPTED ? " so far" : "";
    const char *need =
        arena_printf(w->arena, "needs %s%s%s", m->load.is_partial || m->outcome == FIT_GROWS ? "more than " : "",
                     BYTES(need_of(m)), describe_room(w));
    const char *words = arena_printf(w->arena, "it %s. Nothing that was tried%s fits.", need, so_far);
    if (fitting->ranges.count)
        words = best ? arena_printf(w->arena, "the largest that fits%s is %s, which %s.", so_far, best->change, need)
                     : arena_printf(w->arena, "not even the lowest fits: it %s.", need);
    else if (fitting->fits)
        words = arena_printf(w->arena, "it fits as it is: it %s.", need);
    else if (ways)
        words = arena_printf(w->arena, "it %s. %zu way%s%s, %stried:", need, ways, ways > 1 ? "s fit" : " fits", so_far,
                             ways > 1 ? "each " : "");
    terminal_item(w->t, best || fitting->fits ? STYLE_GOOD : STYLE_BAD, words, STYLE_BOLD, "caulk: ");
}

static void put_rows(const struct writing *w)
{
    const struct fitting *fitting = w->fitting;
    bool in_time = cost_of(fitting, fitting->options.at[0]->measure, true) > 0;
    terminal_end_line(w->t);
    terminal_printf(w->t, STYLE_FRAME, "     %-9s %-10s %-7s change", "peak", "training", in_time ? "time" : "work");
    terminal_end_line(w->t);
    for (size_t i = 0; i < fitting->options.count; i++) {
        const struct option *option = fitting->options.at[i];
        double cost = cost_of(fitting, option->measure, in_time);
        const char *training = arena_printf(w->arena, "%s%s", training_name(option->effect.training),
                                            option->effect.was_compared || option->effect.reason ? "" : "*");
        const char *shown_cost = cost > 0 ? arena_printf(w->arena, "%.1f×", cost) : "?";
        terminal_printf(w->t, STYLE_BOLD, "  %zu  %-9s ", i + 1, BYTES(option->measure->demand.reserved));
        terminal_printf(w->t, option->effect.reason ? STYLE_WARN : STYLE_GOOD, "%-10s ", training);
        terminal_printf(w->t, STYLE_PLAIN, "%s%*s", shown_cost, 8 - (int)terminal_columns(shown_cost), "");
        terminal_wrap(w->t, STYLE_PLAIN, CHANGE_COLUMN, option->change);
        terminal_end_line(w->t);
    }
    terminal_end_line(w->t);
    bool has_claim = false;
    for (size_t i = 0; i < fitting->options.count; i++) {
        const struct option *option = fitting->options.at[i];
        has_claim |= !option->effect.was_compared && !option->effect.reason;
        if (option->effect.reason)
            put_note(w, STYLE_PLAIN,
                     arena_printf(w->arena, "%zu counts as changed: %s.", i + 1, option->effect.reason));
        if (option->measure->outcome == FIT_GROWS)
            put_note(w, STYLE_WARN, arena_printf(w->arena, "%zu was still growing, and will not fit for long.", i + 1));
    }
    if (has_claim) put_note(w, STYLE_PLAIN, "* by what the change does; there were no computed gradients to compare.");
}

static const struct card_model *smallest_card(uint64_t need)
{
    size_t count;
    const struct card_model *models = card_models(&count), *best = NULL;
    for (const struct card_model *model = models; model < models + count; model++)
        if (model->mib * MIB >= need + OVERHEAD_BYTES && (!best || model->mib < best->mib)) best = model;
    return best;
}

static void put_smallest_card(const struct writing *w, const char *subject, const struct measure *m)
{
    const struct card_model *card = smallest_card(need_of(m));
    if (m->load.is_partial || m->trial->diagnosis.verdict == VERDICT_GROWING || !m->trial->diagnosis.peak.moment.device)
        return;
    put_note(w, STYLE_PLAIN,
             card ? arena_printf(w->arena, "%s, the smallest card with room for it is the %s, with %s.", subject,
                                 card->name, BYTES(card->mib * MIB))
                  : arena_printf(w->arena, "%s, no single card has room for it.", subject));
    const struct card_model *tight = smallest_card(m->demand.allocated + m->demand.allocated / 20);
    if (tight && tight != card)
        put_note(w, STYLE_PLAIN,
                 arena_printf(w->arena,
                              "Its tensors take %s, and the rest is the allocator's cache, so try the %s too.",
                              BYTES(m->demand.allocated), tight->name));
}

static void put_sharding(const struct writing *w, const struct measure *m)
{
    struct load load = m->load;
    struct plan sharded = {.turns[KNOB_SHARDING] = 1};
    const uint64_t *at = load.at[load.highest];
    bool is_mostly_model = 2 * (at[PORTION_WEIGHTS] + at[PORTION_GRADIENTS] + at[PORTION_STATE]) > load_peak(&load);
    if (load.ranks > 1 || (!load.trainable && !is_mostly_model) || !m->trial->diagnosis.peak.moment.device) return;
    for (load.ranks = 2; load.ranks <= MOST_CARDS; load.ranks *= 2) {
        /* A block's weights are gathered while the next one's are on their way. */
        uint64_t gathered = 2 * load.at[load.highest][PORTION_WEIGHTS] / max_u64(load.blocks, 2);
        if (load_predict(&load, &(struct plan){0}, &sharded) + gathered > m->room) continue;
        put_note(
            w, STYLE_PLAIN,
            arena_printf(w->arena,
                         "Sharded with FSDP, it should fit on %s of these cards. That is worked out, and was not run.",
                         COUNT(load.ranks)));
        return;
    }
}

static void put_floor(const struct writing *w)
{
    const struct option *floor = w->fitting->floor;
    if (floor && need_of(floor->measure) >= need_of(w->fitting->original)) floor = NULL;
    const struct measure *m = floor ? floor->measure : w->fitting->original;
    const struct peak *peak = &m->trial->diagnosis.peak;
    terminal_end_line(w->t);
    put_note(w, STYLE_PLAIN,
             floor ? arena_printf(w->arena, "With %s, it still needs %s%s:", floor->change,
                                  m->load.is_partial ? "more than " : "", BYTES(need_of(m)))
                   : "No setting that caulk knows both works here and lowers what it holds:");
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        if (!peak->parts[category] || !REACHES(peak->parts[category], TINY_SHARE, peak->moment.bytes)) continue;
        terminal_printf(w->t, STYLE_PLAIN, "    %-16s %9s", peak_category_name(category), BYTES(peak->parts[category]));
        terminal_end_line(w->t);
    }
    if (peak->moment.requested) {
        terminal_printf(w->t, STYLE_PLAIN, "    %-16s %9s", "refused request", BYTES(peak->moment.requested));
        terminal_end_line(w->t);
    }
    const struct finding *leak = diagnosis_first(&m->trial->diagnosis, SEVERITY_LEAK);
    if (leak && leak->fix && str_is(leak->device, peak->device))
        put_note(w, STYLE_WARN,
                 arena_printf(w->arena,
                              "No setting stops a leak, and no patch was proven for this one: %s. You could %s.",
                              leak->title, leak->fix));
    if (floor && smallest_card(need_of(m)) != smallest_card(need_of(w->fitting->original)))
        put_smallest_card(w, "So changed", m);
    put_sharding(w, m);
}

typedef VEC(const char *) phrases;

static phrases list_unreached(const struct writing *w, const struct measure *m)
{
    phrases all = {0};
    const struct tally *tally = &m->tally;
    uint64_t steps = tally->hastened_step ? tally->hastened_step : m->trial->diagnosis.steps;
    if (!m->is_whole) (void)vec_add(&all, arena_printf(w->arena, "the steps after the first %s", COUNT(steps)));
    if (!m->is_whole && tally->items_seen < tally->items)
        (void)vec_add(&all, arena_printf(w->arena, "a longer batch than the longest of %s of the %s samples",
                                         COUNT(tally->items_seen), COUNT(tally->items)));
    if (tally->ended_at_saving) (void)vec_add(&all, "the saving of the model, and what follows it");
    if (!m->is_whole && !tally->has_evaluated && m->load.trainable && !m->unreached.count &&
        (m->trial->was_stopped || m->trial->was_cut))
        (void)vec_add(&all, "an evaluation, if there is one");
    vec_each (remark, &m->unreached) {
        const char *file = remark->file ? path_inside(remark->file, w->fitting->search.trials.sandbox.folder) : NULL;
        if (remark->file && all.count < MOST_UNREACHED)
            (void)vec_add(&all, line_name(w->arena, file ? file : remark->file, remark->line));
        else if (!remark->file && !tally->has_evaluated)
            (void)vec_add(&all, remark->what);
    }
    return all;
}

static void put_reach(const struct writing *w, const struct measure *m)
{
    phrases all = list_unreached(w, m);
    struct text text = {0};
    if (m->tally.had_longest)
        put_note(w, STYLE_PLAIN, "Each trial also ran a batch of the data set's longest samples.");
    vec_each (phrase, &all)
        text_printf(&text, "%s%s", text.count ? "; " : "Not reached (--to-end runs it all): ", *phrase);
    if (text.count) put_note(w, STYLE_WARN, arena_printf(w->arena, "%s.", text.at));
    text_free(&text);
    vec_free(&all);
}

static bool has_other_words(const struct fitting *fitting, const struct option *option)
{
    char *const *old = fitting->search.trials.program.words, *const *new = option->program.words;
    while (*old && *new && str_is(*old, *new)) old++, new++;
    return *old || *new || (option->environment && *option->environment);
}

static void put_way_on(const struct writing *w, const struct option *best, enum conclusion conclusion)
{
    if (best->patch.count) {
        terminal_end_line(w->t);
        diffs_put(w->t, best->diffs.brief, INDENT);
        terminal_end_line(w->t);
        terminal_paragraph(w->t, STYLE_PLAIN,
                           conclusion == CONCLUSION_APPLIED
                               ? "That edit, of change 1, is now in your files."
                               : "No file was changed. `--apply` makes that edit, of change 1.");
    }
    if (!has_other_words(w->fitting, best)) return;
    struct text command = {0};
    for (const char **variable = best->environment; variable && *variable; variable++)
        text_printf(&command, "%s ", *variable);
    const char *quoted = program_quoted(w->arena, &best->program);
    text_printf(&command, "%s%s", best->program.is_command ? "" : "python ",
                quoted + (best->program.is_command ? strlen("-- ") : 0));
    if (!best->patch.count) terminal_end_line(w->t);
    terminal_printf(w->t, STYLE_PLAIN, "Run it as: %s", arena_take(w->arena, &command));
    terminal_end_line(w->t);
}

static struct writing writing_of(struct fitting *fitting, struct terminal *t)
{
    return (struct writing){fitting, &fitting->search.arena, &fitting->search.trials.sandbox.machine, t};
}

void table_text(struct fitting *fitting, enum conclusion conclusion, struct terminal *t)
{
    const struct writing w = writing_of(fitting, t);
    const struct option *best = table_best(fitting);
    bool seeks_options = !fitting->fits && !fitting->ranges.count;
    put_headline(&w, conclusion);
    if (best && fitting->ranges.count && conclusion != CONCLUSION_INTERRUPTED)
        put_note(&w, STYLE_PLAIN,
                 fitting->next_up ? arena_printf(w.arena, "The next, %s.", fitting->next_up)
                                  : "That is the top of the range.");
    if (seeks_options && fitting->options.count) put_rows(&w);
    if (seeks_options && !fitting->options.count && conclusion != CONCLUSION_INTERRUPTED) put_floor(&w);
    if (seeks_options) put_smallest_card(&w, "As it is", fitting->original);
    if (best || fitting->fits) put_reach(&w, best ? best->measure : fitting->original);
    if (best) put_way_on(&w, best, conclusion);
}

static void json_ratio(struct json *json, const char *key, double ratio)
{
    json_count_if(json, key, ratio > 0, to_u64(round(100 * ratio)));
}

static void json_option(const struct writing *w, struct json *json, const struct option *option)
{
    json_open(json, NULL, '{');
    json_string(json, "change", option->change);
    json_string(json, "diff", option->diffs.shown);
    json_open(json, "arguments", '[');
    bool names_module = !option->program.is_command && str_is(option->program.words[0], "-m");
    for (char **word = option->program.words + 1 + names_module; *word; word++) json_string(json, NULL, *word);
    json_close(json, ']');
    json_open(json, "environment", '{');
    for (const char **variable = option->environment; variable && *variable; variable++)
        json_string(json, arena_copy(w->arena, *variable, strcspn(*variable, "=")), strchr(*variable, '=') + 1);
    json_close(json, '}');
    json_count(json, "peak_reserved", option->measure->demand.reserved);
    json_bool(json, "fits", option->measure->outcome == FIT_FITS);
    json_string(json, "training", training_name(option->effect.training));
    json_string(json, "reason", option->effect.reason);
    json_bool(json, "compared", option->effect.was_compared);
    json_ratio(json, "work_percent", cost_of(w->fitting, option->measure, false));
    json_ratio(json, "time_percent", cost_of(w->fitting, option->measure, true));
    phrases unreached = list_unreached(w, option->measure);
    json_open(json, "not_reached", '[');
    vec_each (phrase, &unreached) json_string(json, NULL, *phrase);
    json_close(json, ']');
    vec_free(&unreached);
    json_close(json, '}');
}

static void json_largest(const struct writing *w, struct json *json)
{
    json_open(json, "largest", '{');
    vec_each (range, &w->fitting->ranges) {
        const char *value = w->fitting->fits ? range_value(w->arena, range, excess(range->fitting, 1)) : NULL;
        uint64_t number = value ? setting_number(&(struct setting){.value = value}) : 0;
        if (number || (value && str_is(value, "0")))
            json_count(json, range->name, number);
        else
            json_string(json, range->name, value);
    }
    json_close(json, '}');
}

void table_json(struct fitting *fitting, enum conclusion conclusion, struct text *out)
{
    const struct writing w = writing_of(fitting, NULL);
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_int(&json, "schema", 1);
    json_bool(&json, "fits", fitting->fits);
    json_count(&json, "needed", need_of(fitting->original));
    if (fitting->ranges.count)
        json_largest(&w, &json);
    else
        json_null(&json, "largest");
    json_open(&json, "options", '[');
    vec_each (option, &fitting->options) json_option(&w, &json, *option);
    json_close(&json, ']');
    json_bool(&json, "applied", conclusion == CONCLUSION_APPLIED);
    json_bool(&json, "interrupted", conclusion == CONCLUSION_INTERRUPTED);
    json_count(&json, "runs", fitting->search.trials.count);
    json_close(&json, '}');
}
