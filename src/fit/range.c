#include "fit/range.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/util.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-" DIGITS
/* After these many guesses from a straight line, only halving is left, which bounds the trials. */
enum { MOST_GUESSES = 3, MOST_DIGITS = 15 };

static bool read_whole(const char *text, size_t length, uint64_t *number)
{
    *number = strtoull(text, NULL, 10);
    return length && length <= MOST_DIGITS && strspn(text, DIGITS) == length;
}

static int parse_list(struct arena *arena, const char *values, struct range *out, struct err *err)
{
    out->listed = (const char **)arena_alloc(arena, strlen(values) + 1, sizeof *out->listed);
    double last = -INFINITY;
    for (char *rest = arena_printf(arena, "%s", values), *value, *end; (value = strsep(&rest, ","));) {
        if (!value[0]) return err_set(err, -EINVAL, "--vary %s has an empty value", out->name);
        double number = strtod(value, &end);
        if (!*end && number <= last)
            return err_set(err, -EINVAL, "--vary %s takes its values from the smallest to the largest", out->name);
        if (!*end) last = number;
        out->listed[out->count++] = value;
    }
    return 0;
}

int range_parse(struct arena *arena, const char *text, struct range *out, struct err *err)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    if (!length || text[length] != '=')
        return err_set(err, -EINVAL, "--vary takes NAME=LOW..HIGH or NAME=A,B,C, not '%s'", text);
    *out = (struct range){arena_copy(arena, text, length)};
    const char *values = text + length + 1, *dots = strchr(values, ',') ? NULL : strstr(values, "..");
    uint64_t high = 0;
    int result = dots ? 0 : parse_list(arena, values, out, err);
    if (dots && (!read_whole(values, (size_t)(dots - values), &out->low) ||
                 !read_whole(dots + 2, strlen(dots + 2), &high) || high < out->low))
        return err_set(err, -EINVAL, "--vary %s takes two whole numbers, the lower first, not '%s'", out->name, values);
    if (dots) out->count = high - out->low + 1;
    out->failing = out->count;
    return result;
}

const char *range_value(struct arena *arena, const struct range *range, uint64_t position)
{
    return range->listed ? range->listed[position] : arena_printf(arena, "%" PRIu64, range->low + position);
}

bool range_next(struct range *range, uint64_t room, uint64_t *position)
{
    if (range->fitting >= range->failing) return false;
    const struct point *a = &range->earlier, *b = &range->latest;
    double low = (double)(range->low + range->fitting), high = (double)(range->low + range->failing - 1);
    /* Ranges are wide and answers small, so the middle is first that of the magnitudes. */
    double value = high > 4 * low && !range->listed ? sqrt(low * high) : ceil((low + high) / 2);
    if (!range->listed && room && a->peak && b->peak > a->peak && range->guesses++ < MOST_GUESSES)
        value = (double)(range->low + b->position) +
                (double)excess(room, b->peak) * (double)(b->position - a->position) / (double)(b->peak - a->peak);
    *position = range->fitting ? to_u64(fmin(fmax(value, low), high)) - range->low : 0;
    return true;
}

void range_learn(struct range *range, uint64_t position, bool fits, uint64_t peak)
{
    if (!fits) {
        range->failing = position;
        return;
    }
    range->fitting = position + 1;
    range->earlier = range->latest;
    range->latest = (struct point){position, peak};
}
