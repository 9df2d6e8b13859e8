#include "cli/fit/largest.h"

#include <errno.h>

#include "base/err.h"
#include "base/util.h"

int largest_add_range(struct fitting *fitting, const char *text, const struct program *program, struct err *err)
{
    struct arena *arena = &fitting->search.arena;
    struct range range;
    int result = range_parse(arena, text, &range, err);
    if (result) return result;
    vec_each (other, &fitting->ranges)
        if (str_is(other->name, range.name)) return err_set(err, -EINVAL, "--vary %s is given twice", range.name);
    (void)vec_add(&fitting->ranges, range);
    for (char **word = program->words; *word; word++)
        if (strstr(*word, arena_printf(arena, "{%s}", range.name))) return 0;
    return err_set(err, -EINVAL,
                   "--vary %s needs {%s} among the program's arguments, as in `train.py --batch-size {%s}`", range.name,
                   range.name, range.name);
}

static char *filled(struct arena *arena, const char *word, const char *name, const char *value)
{
    const char *blank = arena_printf(arena, "{%s}", name);
    struct text text = {0};
    for (const char *at; (at = strstr(word, blank)); word = at + strlen(blank))
        text_printf(&text, "%.*s%s", (int)(at - word), word, value);
    text_put(&text, word);
    return arena_take(arena, &text);
}

/* Each other name has the largest value that is known to fit, or its lowest. */
static struct option *option_at(struct fitting *fitting, const struct range *varied, uint64_t position)
{
    struct arena *arena = &fitting->search.arena;
    struct option *option = arena_alloc(arena, 1, sizeof *option);
    const struct program *program = &fitting->search.trials.program;
    size_t count = 0;
    while (program->words[count]) count++;
    char **words = (char **)arena_alloc(arena, count + 1, sizeof *words);
    struct text change = {0};
    vec_each (range, &fitting->ranges) {
        const char *value = range_value(arena, range, range == varied ? position : excess(range->fitting, 1));
        for (size_t i = 0; i < count; i++)
            words[i] = filled(arena, words[i] ? words[i] : program->words[i], range->name, value);
        text_printf(&change, "%s%s=%s", change.count ? ", " : "", range->name, value);
    }
    *option = (struct option){arena_take(arena, &change), .program = {words, program->is_command},
                              .effect = {TRAINING_CHANGED}, .diffs = {.shown = "", .brief = ""}};
    return option;
}

static int try_value(struct fitting *fitting, struct range *range, uint64_t position, struct err *err)
{
    struct search *search = &fitting->search;
    struct option *option = option_at(fitting, range, position);
    struct measure *m;
    int result = measure_run(search, (struct variant){option->change, .program = &option->program}, fitting->bounds,
                             false, &m, err);
    if (result) return result;
    const char *outcome = measure_outcome(&search->arena, m);
    trials_tell(m->trial, m->outcome == FIT_FITS, outcome);
    if (!fitting->original && (result = measure_check(search, m, err))) return result;
    option->measure = m;
    range_learn(range, position, m->outcome == FIT_FITS, m->demand.allocated);
    if (m->outcome == FIT_FITS || !fitting->original) fitting->original = m;
    if (m->outcome != FIT_FITS) {
        fitting->next_up = arena_printf(&search->arena, "%s: %s", option->change, outcome);
        return 0;
    }
    fitting->fits = true;
    fitting->options.count = 0;
    (void)vec_add(&fitting->options, option);
    return 0;
}

int largest_find(struct fitting *fitting, struct err *err)
{
    vec_each (range, &fitting->ranges) {
        /* Its lowest value has run with the answer for the name before. */
        if (fitting->fits && fitting->original) range_learn(range, 0, true, fitting->original->demand.allocated);
        fitting->next_up = NULL;
        for (uint64_t position; range_next(range, fitting->original ? fitting->original->room : 0, &position);) {
            int result = try_value(fitting, range, position, err);
            if (result) return result;
        }
        if (!fitting->fits) break;
    }
    return 0;
}
