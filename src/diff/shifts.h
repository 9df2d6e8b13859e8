/* shifts.h: the modules and the operators that account for a change in the peak. */
#ifndef CAULK_DIFF_SHIFTS_H
#define CAULK_DIFF_SHIFTS_H

#include "base/arena.h"
#include "diagnose/peak.h"

enum { MAX_SHIFTS = 5 };

struct shifts {
    struct shift {
        const char *name;
        double before, after;
    } at[MAX_SHIFTS]; /* the largest change first */
    size_t count;
};

/* Each lists the changes of `least` bytes or more. No module is listed within another. */
struct shifts shifts_of_modules(struct arena *arena, const struct peak *before, const struct peak *after, double least);
struct shifts shifts_of_operators(const struct peak *before, const struct peak *after, double least);

#endif
