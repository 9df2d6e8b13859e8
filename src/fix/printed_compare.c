/* printed_compare.c: whether two trials printed the same, but for the numbers that two runs of the original do not. */
#include "fix/printed.h"

#include <math.h>

#include "base/map.h"
#include "base/util.h"

static uint64_t place_of(const struct printed_line *line, size_t column)
{
    return hash_mix(line->shape, column);
}

static uint64_t with_number(uint64_t hash, const struct printed_line *line, size_t column)
{
    return hash_mix(hash, hash_bytes(&line->numbers[column], sizeof *line->numbers));
}

static bool is_close(double a, double b, double tolerance)
{
    return a == b || fabs(a - b) <= tolerance * a;
}

/* A line's only number is not judged with its like: bare lines of times and of losses have one shape. */
static struct map find_noisy_places(const printed *original, size_t end, const printed *again)
{
    struct map seen = {0}, noisy = {0};
    vec_each (line, again)
        for (size_t i = 0; i < line->number_count; i++)
            (void)map_put(&seen, with_number(place_of(line, i), line, i), 1);
    for (size_t n = 0; n < end; n++) {
        const struct printed_line *line = &original->at[n];
        for (size_t i = 0; i < line->number_count && line->number_count > 1; i++)
            if (!map_get(&seen, with_number(place_of(line, i), line, i))) (void)map_put(&noisy, place_of(line, i), 1);
    }
    map_free(&seen);
    return noisy;
}

static uint64_t key_of(const struct printed_line *line, const struct map *noisy)
{
    uint64_t key = hash_mix(line->shape, line->number_count);
    for (size_t i = 0; i < line->number_count; i++)
        if (!map_get(noisy, place_of(line, i))) key = with_number(key, line, i);
    return key;
}

static struct map count_lines(const printed *lines, const struct map *noisy)
{
    struct map counts = {0};
    vec_each (line, lines) {
        uint64_t *count = map_ensure(&counts, key_of(line, noisy));
        if (count) ++*count;
    }
    return counts;
}

static bool take(struct map *counts, uint64_t key)
{
    uint64_t *count = map_find(counts, key);
    if (!count || !*count) return false;
    --*count;
    return true;
}

/* It looks from the line's own place on, where its like usually is. */
static bool has_close_line(const printed *lines, size_t from, const struct printed_line *line, const struct map *noisy,
                           double tolerance)
{
    for (size_t n = 0; n < lines->count && tolerance > 0; n++) {
        const struct printed_line *like = &lines->at[(from + n) % lines->count];
        bool matches = like->shape == line->shape && like->number_count == line->number_count;
        for (size_t i = 0; matches && i < line->number_count; i++)
            matches = map_get(noisy, place_of(line, i)) || is_close(line->numbers[i], like->numbers[i], tolerance);
        if (matches) return true;
    }
    return false;
}

/* The first of `lines`, from `start` to `end`, that `in` lacks and that `stable` does not. */
static const struct printed_line *first_missing(const printed *lines, size_t start, size_t end, const printed *in,
                                                const printed *stable, const struct map *noisy, double tolerance)
{
    struct map present = count_lines(in, noisy), repeated = count_lines(stable, noisy);
    const struct printed_line *first = NULL;
    for (size_t n = 0; n < end && !first; n++) {
        const struct printed_line *line = &lines->at[n];
        uint64_t key = key_of(line, noisy);
        if (take(&repeated, key) && !take(&present, key) && n >= start &&
            !has_close_line(in, n, line, noisy, tolerance))
            first = line;
    }
    map_free(&present);
    map_free(&repeated);
    return first;
}

struct printed_change printed_compare(const printed *original, const printed *again, const printed *other,
                                      double tolerance, double share, bool ran_longer)
{
    size_t end = (size_t)(share * (double)original->count);
    again = again ? again : original;
    struct map noisy = find_noisy_places(original, end, again);
    const struct printed_line *lost = first_missing(original, 0, end, other, again, &noisy, tolerance), *gained = NULL;
    bool has_more = share >= 1 && !ran_longer && other->count > max_u64(original->count, again->count);
    if (lost || has_more)
        gained = first_missing(other, lost ? (size_t)(lost - original->at) : 0, other->count, original, other, &noisy,
                               tolerance);
    map_free(&noisy);
    return (struct printed_change){lost ? lost->text : NULL, gained ? gained->text : NULL};
}
