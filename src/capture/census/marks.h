/* marks.h: a number for each Python object, which is 0 until it is set.
 *
 * Objects that were made together are mostly met together, and a hash table would scatter them. So the marks of each
 * page of the heap lie side by side. A page has two bits for each place at which an object could start. Those hold the
 * numbers below MARKS_LARGE, which most objects have; the page's larger numbers are kept in a run, by address.
 *
 * Needs a guard. A zeroed set is empty. */
#ifndef CAULK_MARKS_H
#define CAULK_MARKS_H

#include "base/map.h"
#include "base/vec.h"

enum { MARKS_GRAIN = 16, MARKS_PER_PAGE = 64, MARKS_LARGE = 3 };

struct __attribute__((packed, aligned(4))) marks_page {
    uint64_t low, high;
    uint32_t run; /* where it starts in `numbers`; its room is a power of two */
};

struct marks {
    struct map regions; /* a region's number plus 1 -> its first page */
    VEC(struct marks_page) pages;
    VEC(uint32_t) numbers;
    uint32_t free_runs[7]; /* by the logarithm of their room; each starts with the next */
};

/* Never 0, and valid for as long as the set lasts. The address is not followed. */
size_t marks_place(struct marks *marks, const void *object);
void marks_set(struct marks *marks, size_t place, uint32_t number);
void marks_free(struct marks *marks);

static inline const struct marks_page *marks_page(const struct marks *marks, size_t place)
{
    return &marks->pages.at[place / MARKS_PER_PAGE];
}

static inline uint32_t marks_get(const struct marks *marks, size_t place)
{
    const struct marks_page *page = marks_page(marks, place);
    uint64_t bit = UINT64_C(1) << place % MARKS_PER_PAGE;
    uint32_t small = (page->low & bit ? 1 : 0) | (page->high & bit ? 2 : 0);
    if (small < MARKS_LARGE) return small;
    return marks->numbers.at[page->run + __builtin_popcountll(page->low & page->high & (bit - 1))];
}

#endif
