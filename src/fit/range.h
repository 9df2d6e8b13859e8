/* range.h: the values that --vary gives one name, and the search for the largest that fits.
 *
 * Invariant: all values before `fitting` are taken to fit, and none from `failing` on. The search ends when the two
 * meet, so both the answer and the next value up have been tried. */
#ifndef CAULK_FIT_RANGE_H
#define CAULK_FIT_RANGE_H

#include <stdbool.h>
#include <stdint.h>

struct arena;
struct err;

struct range {
    const char *name;
    const char **listed; /* NULL for whole numbers from `low` */
    uint64_t low, count;
    /* Positions, from 0. */
    uint64_t fitting, failing;
    struct point {
        uint64_t position, peak;
    } earlier, latest; /* the last two that fit; a peak of 0 for none */
    unsigned guesses;
};

/* NAME=LOW..HIGH, or NAME=A,B,C from the smallest. */
int range_parse(struct arena *arena, const char *text, struct range *out, struct err *err);
const char *range_value(struct arena *arena, const struct range *range, uint64_t position);
/* The position to try. `room` is what a peak may come to, or 0. False once the answer is `fitting` - 1, or none. */
bool range_next(struct range *range, uint64_t room, uint64_t *position);
void range_learn(struct range *range, uint64_t position, bool fits, uint64_t peak);

#endif
