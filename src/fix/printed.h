/* printed.h: the lines that a trial printed or logged, without the parts that no two runs share.
 *
 * Times, dates, sizes of memory, addresses, a progress bar's moving parts and Python's warnings are left out, and so is
 * a tensor's grad_fn. Order does not count, since processes and threads interleave. */
#ifndef CAULK_PRINTED_H
#define CAULK_PRINTED_H

#include "base/arena.h"
#include "base/vec.h"

#include <stdint.h>

struct printed_line {
    uint64_t shape; /* a hash of it without its numbers */
    size_t number_count;
    const double *numbers;
    const char *text;
};

/* In the order in which they were added. */
typedef VEC(struct printed_line) printed;

void printed_parse(printed *out, struct arena *arena, const char *text);
/* Whether the name that ends here, such as `elapsed` or `peak_mem_mb`, is that of a time or a size of memory. */
bool printed_names_cost(const char *line, const char *end);

struct printed_change {
    const char *before, *after; /* either is NULL for a line that only the other has; both, for no change */
};

/* The first line of `original` that `other` lacks, or has less often, numbers within the relative tolerance counting as
 * equal. `again` is a second run of the original, or NULL. A number in which that differs is noise, wherever it has
 * that place in such a line, and the line's other numbers still count. Only the first `share` of the original's lines
 * are looked for, and extra lines count only where that is all of them and `other` ran no longer. */
struct printed_change printed_compare(const printed *original, const printed *again, const printed *other,
                                      double tolerance, double share, bool ran_longer);

#endif
