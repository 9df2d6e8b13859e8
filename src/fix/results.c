#include "fix/results.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

static double read_number(char **at)
{
    uint64_t bits = strtoull(*at, at, 16);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

void results_parse(results *out, const char *process, const char *lines)
{
    static const char letters[] = "LGPSMOR";
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        const char *letter = strchr(letters, *lines);
        if (!letter) continue;
        char *at = (char *)lines + 1;
        struct result result = {hash_string(process), out->count, (enum result_kind)(letter - letters)};
        result.process = hash_mix(result.process, strtoull(at, &at, 16));
        result.step = strtoull(at, &at, 16);
        result.hash = strtoull(at, &at, 16);
        result.squares = read_number(&at);
        for (int k = 0; k < PROJECTIONS; k++) result.projections[k] = read_number(&at);
        if (at == end) (void)vec_add(out, result);
    }
}

static int by_series(const struct result *a, const struct result *b)
{
    return a->process != b->process ? ORDER(a->process, b->process) : ORDER(a->kind, b->kind);
}

static int by_place(const void *a, const void *b)
{
    const struct result *x = a, *y = b;
    return by_series(x, y) ? by_series(x, y) : ORDER(x->order, y->order);
}

void results_sort(results *all)
{
    vec_sort(all, by_place);
}

bool results_have(const results *all, enum result_kind kind)
{
    vec_each (result, all)
        if (result->kind == kind) return true;
    return false;
}

struct cursor {
    const results *all;
    size_t next;
    bool has_one;
    struct result one;
};

static void advance(struct cursor *cursor, const struct comparison *how)
{
    cursor->has_one = false;
    for (; cursor->next < cursor->all->count; cursor->next++) {
        const struct result *result = &cursor->all->at[cursor->next];
        struct result *one = &cursor->one;
        if (!(how->kinds >> result->kind & 1) || (how->last_step && result->step > how->last_step)) continue;
        if (!cursor->has_one) {
            *one = *result;
            cursor->has_one = true;
            continue;
        }
        if (!how->sums_losses || one->kind != RESULT_LOSS || by_series(one, result) || one->step != result->step)
            return;
        /* A loss is one number, so each of its projections is that number, with a sign. */
        for (int k = 0; k < PROJECTIONS; k++) one->projections[k] += result->projections[k];
        one->squares = one->projections[0] * one->projections[0];
        one->hash = hash_mix(one->hash, result->hash);
    }
}

static void note(struct difference *out, const struct comparison *how, const struct result *at, double distance)
{
    out->is_identical = false;
    out->worst = fmax(out->worst, distance);
    bool is_earlier = !out->exceeds || at->step < out->step || (at->step == out->step && at->kind < out->kind);
    if ((how->limit > 0 && distance <= how->limit) || !is_earlier) return;
    out->exceeds = true;
    out->kind = at->kind;
    out->step = at->step;
    out->distance = distance;
}

double results_distance(const struct result *a, const struct result *b, double squares)
{
    double apart = 0;
    for (int k = 0; k < PROJECTIONS; k++) apart += pow(a->projections[k] - b->projections[k], 2) / PROJECTIONS;
    double distance = squares > 0 ? sqrt(apart / squares) : INFINITY;
    return isnan(distance) ? INFINITY : distance;
}

struct difference results_compare(const results *a, const results *b, struct comparison how)
{
    struct difference out = {.is_identical = true};
    struct cursor x = {a}, y = {b};
    struct result previous = {.kind = RESULT_KINDS};
    double largest_squares = 0;
    for (advance(&x, &how), advance(&y, &how); x.has_one || y.has_one;) {
        int order = !y.has_one ? -1 : !x.has_one ? 1 : by_series(&x.one, &y.one);
        /* A patch may free a model sooner, which is then no longer sketched. */
        if (!order && x.one.kind == RESULT_WEIGHTS) order = ORDER(x.one.step, y.one.step);
        if (order) {
            struct cursor *ahead = order < 0 ? &x : &y;
            bool is_excused = how.may_be_shorter && (order > 0 || !by_series(&previous, &ahead->one));
            if (!is_excused && ahead->one.kind != RESULT_WEIGHTS) note(&out, &how, &ahead->one, INFINITY);
            advance(ahead, &how);
            continue;
        }
        if (by_series(&previous, &x.one)) largest_squares = 0;
        previous = x.one;
        largest_squares = fmax(largest_squares, fmax(x.one.squares, y.one.squares));
        out.kinds |= 1U << x.one.kind;
        out.steps = max_u64(out.steps, x.one.step);
        if (x.one.hash != y.one.hash) note(&out, &how, &x.one, results_distance(&x.one, &y.one, largest_squares));
        advance(&x, &how);
        advance(&y, &how);
    }
    return out;
}

const char *results_name(enum result_kind kind)
{
    static const char *const names[] = {
        "losses",        "gradients",          "parameters", "optimizer states", "weights or buffers",
        "model outputs", "values read from it"};
    return names[kind];
}
