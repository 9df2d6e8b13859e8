#include "cli/fit/proposals.h"

#include <errno.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/util.h"
#include "base/value.h"

/* python/caulk/fit/__main__.py reads this. */
static int ask(struct fitting *fitting, const struct choice *choice, struct value **answer, struct err *err)
{
    struct sandbox *sandbox = &fitting->search.trials.sandbox;
    struct arena *arena = &fitting->search.arena;
    const struct patch *base = &fitting->cure.patch;
    struct text text = {0};
    struct json json = {.out = &text};
    int result = 0;
    json_open(&json, NULL, '{');
    json_open(&json, "patched", '{');
    for (size_t i = 0; i < base->count && !result; i++) {
        const char *copy = sandbox_scratch_path(sandbox, arena_printf(arena, "patched/%zu", i));
        json_string(&json, base->files[i].path, copy);
        result = folders_put_file(copy, &base->files[i].after, 0600, err);
    }
    json_close(&json, '}');
    json_open(&json, "words", '[');
    for (char **word = fitting->search.trials.program.words; *word; word++) json_string(&json, NULL, *word);
    json_close(&json, ']');
    if (choice) {
        json_open(&json, "chosen", '[');
        for (size_t i = 0; i < choice->count; i++) json_int(&json, NULL, choice->moves[i] - fitting->planner.moves.at);
        json_close(&json, ']');
    }
    json_close(&json, '}');
    if (!result) result = folders_put_file(sandbox_scratch_path(sandbox, "request.json"), &text, 0600, err);
    text_free(&text);
    if (!result) result = sandbox_run_tool(sandbox, "caulk.fit", err);
    if (result == -EIO)
        return err_set(err, result, "no change could be written: %s", arena_printf(arena, "%s", err->message));
    if (result) return result;
    text = folders_get_file(arena, sandbox_scratch_path(sandbox, "answer"), MAX_SOURCE_SIZE);
    *answer = value_decode(arena, text.at, text.count);
    return 0;
}

static enum training training_named(const char *name)
{
    if (str_is(name, "unproven")) return TRAINING_UNPROVEN;
    return str_is(name, "same") ? TRAINING_SAME : str_is(name, "rounding") ? TRAINING_ROUNDING : TRAINING_CHANGED;
}

int proposals_list(struct fitting *fitting, const struct measure *seen, struct err *err)
{
    /* A program that calls no model has no knob that caulk knows. */
    if (seen->survey.failed) return 0;
    struct sandbox *sandbox = &fitting->search.trials.sandbox;
    struct value *answer = NULL;
    int result = folders_put_file(sandbox_scratch_path(sandbox, "fit-survey.json"), &seen->survey, 0600, err);
    if (!result) result = ask(fitting, NULL, &answer, err);
    value_each (item, value_get(answer, "moves")) {
        struct move move = {.knob = knob_named(value_string(item, "knob", "")),
                            .turn = value_number(item, "turn", 0) / 1e6,
                            .accumulates = value_number(item, "accumulates", 0) > 0,
                            .training = training_named(value_string(item, "training", "")),
                            .change = value_string(item, "change", ""),
                            .reason = value_string(item, "reason", ""),
                            .setting = value_string(item, "setting", ""),
                            .family = value_string(item, "family", "")};
        /* It stays in the list, since a move is asked for by its position. */
        move.is_banned = move.knob >= KNOB_COUNT || move.turn <= 0;
        (void)vec_add(&fitting->planner.moves, move);
    }
    return result;
}

static char **strings_of(struct arena *arena, const struct value *list)
{
    size_t count = 0;
    value_each (item, list) count++;
    char **strings = (char **)arena_alloc(arena, count + 1, sizeof *strings), **next = strings;
    value_each (item, list) *next++ = (char *)item->text;
    return strings;
}

int proposals_make(struct fitting *fitting, const struct choice *choice, struct option *out, struct err *err)
{
    struct sandbox *sandbox = &fitting->search.trials.sandbox;
    struct arena *arena = &fitting->search.arena;
    struct value *answer = NULL;
    int result = ask(fitting, choice, &answer, err);
    *out = (struct option){.patch = fitting->cure.patch, .price = choice_price(choice)};
    if (result || !value_get(answer, "words")) return result;
    value_each (file, value_get(answer, "files")) {
        struct changed_file changed = {
            file->key, folders_get_file(arena, file->key, MAX_SOURCE_SIZE),
            folders_get_file(arena, sandbox_scratch_path(sandbox, file->text), MAX_SOURCE_SIZE)};
        if (changed.before.failed || changed.after.failed || !patch_set(&out->patch, changed)) return 0;
    }
    out->program =
        (struct program){strings_of(arena, value_get(answer, "words")), fitting->search.trials.program.is_command};
    out->environment = (const char **)strings_of(arena, value_get(answer, "environment"));
    struct text change = {0};
    if (fitting->cure.change) text_put(&change, fitting->cure.change);
    for (size_t i = 0; i < choice->count; i++)
        text_printf(&change, "%s%s", change.count ? ", " : "", choice->moves[i]->change);
    out->change = secrets_without(arena, arena_take(arena, &change), secrets_hide);
    return 0;
}
