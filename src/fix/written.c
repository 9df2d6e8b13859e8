#include "fix/written.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/util.h"
#include "fix/printed.h"

static uint64_t *key_files(struct arena *arena, const char *const *files, size_t count)
{
    uint64_t *keys = arena_alloc(arena, count + 1, sizeof *keys);
    struct map namesakes = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t name = 1;
        for (const char *c = str_after_last(files[i], '/'); *c; c++)
            if (!isdigit((unsigned char)*c)) name = hash_mix(name, (unsigned char)*c);
        uint64_t earlier = map_get(&namesakes, name);
        (void)map_put(&namesakes, name, earlier + 1);
        keys[i] = hash_mix(name, earlier);
    }
    map_free(&namesakes);
    return keys;
}

static int by_key(const void *a, const void *b)
{
    return ORDER(((const struct written_part *)a)->key, ((const struct written_part *)b)->key);
}

void written_parse(written *out, struct arena *arena, const char *const *files, size_t file_count, const char *lines)
{
    const uint64_t *keys = key_files(arena, files, file_count);
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        char *at;
        size_t file = strtoull(lines, &at, 10);
        struct written_part part = {.frame = strtoull(at, &at, 16), .floats.order = out->count};
        part.floats.hash = strtoull(at, &at, 16);
        part.floats.squares = strtod(at, &at);
        for (int k = 0; k < PROJECTIONS; k++) part.floats.projections[k] = strtod(at, &at);
        if (at >= end || file >= file_count) continue;
        part.file = files[file];
        part.label = arena_copy(arena, at + 1, (size_t)(end - at - 1));
        part.key = hash_mix(keys[file], hash_string(part.label));
        if (!printed_names_cost(part.label, part.label + strlen(part.label))) (void)vec_add(out, part);
    }
    vec_sort(out, by_key);
}

size_t written_count_files(const written *parts)
{
    struct map files = {0};
    vec_each (part, parts) (void)map_put(&files, hash_string(part->file), 1);
    size_t count = files.count;
    map_free(&files);
    return count;
}

static const struct written_part *twin_in(const written *parts, const struct written_part *part)
{
    return parts->count ? bsearch(part, parts->at, parts->count, sizeof *part, by_key) : NULL;
}

static bool is_in(const written *parts, const struct written_part *part, double tolerance)
{
    const struct written_part *twin = twin_in(parts, part);
    if (!twin || twin->frame != part->frame) return false;
    if (twin->floats.hash == part->floats.hash) return true;
    double scale = fmax(part->floats.squares, twin->floats.squares);
    return tolerance > 0 && results_distance(&part->floats, &twin->floats, scale) <= tolerance;
}

static size_t count_new(const written *parts, const written *original, const struct written_part **one)
{
    size_t count = 0;
    vec_each (part, parts)
        if (!twin_in(original, part)) {
            *one = part;
            count++;
        }
    return count;
}

const struct written_part *written_compare(const written *original, const written *again, const written *other,
                                           double tolerance)
{
    const struct written_part *first = NULL, *gained = NULL;
    vec_each (part, original)
        if ((!first || part->floats.order < first->floats.order) && !is_in(other, part, tolerance) &&
            (!again || is_in(again, part, tolerance / 2)))
            first = part;
    if (first) return first;
    /* Where names are drawn at random, each run has as many new ones as the next. */
    size_t allowed = again ? count_new(again, original, &gained) : 0;
    return count_new(other, original, &gained) > allowed ? gained : NULL;
}
