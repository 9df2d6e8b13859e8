/* printed.h: the lines that a trial printed or logged, without the parts that no two runs share.
 *
 * Times, dates, sizes of memory, addresses, progress bars and warnings are left out, and so is a tensor's grad_fn.
 * Order does not count, since processes and threads interleave. */
#ifndef CAULK_PRINTED_H
#define CAULK_PRINTED_H

#include "base/arena.h"
#include "base/vec.h"

#include <stdint.h>

struct printed_line {
    uint64_t shape, whole; /* hashes: without its numbers, and with them */
    size_t order, number_count;
    const double *numbers;
    const char *text;
};

typedef VEC(struct printed_line) printed;

/* Adds the text's whole lines. Call printed_sort after the last text. */
void printed_parse(printed *out, struct arena *arena, const char *text);
void printed_sort(printed *lines);

struct printed_change {
    const char *before, *after; /* either is NULL for a line that only the other has; both, for no change */
};

/* The first line of `original` that `other` lacks, numbers within the relative tolerance counting as equal. A line that
 * `again`, a second run of the original, lacks as well is noise; `again` may be NULL. Only the first `share` of the
 * original's lines are looked for, and extra lines count only where that is all of them and `other` ran no longer. */
struct printed_change printed_compare(const printed *original, const printed *again, const printed *other,
                                      double tolerance, double share, bool ran_longer);

#endif
