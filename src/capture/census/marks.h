/* marks.h: a number for each Python object, which is 0 until it is set.
 *
 * Objects that were made together are mostly met together, and a hash table would scatter them. So this is a page
 * table, and the marks of each page that has an object lie side by side. Needs a guard. A zeroed set is empty. */
#ifndef CAULK_MARKS_H
#define CAULK_MARKS_H

#include "base/map.h"
#include "base/vec.h"

enum { MARKS_GRAIN = 16, MARKS_PAGE = 2048, MARKS_REGION = 1 << 20 }; /* in bytes of the heap */

struct marks {
    struct map regions;  /* a region's number plus 1 -> where its pages start */
    VEC(uint32_t) pages; /* where each page's marks start, or 0 */
    VEC(uint32_t) all;
};

/* The object's mark is `marks->all.at[place]`, for as long as the set lasts. The address is not followed. */
size_t marks_place(struct marks *marks, const void *object);
void marks_free(struct marks *marks);

/* Valid until the next call. */
static inline uint32_t *marks_of(struct marks *marks, const void *object)
{
    size_t place = marks_place(marks, object);
    return &marks->all.at[place];
}

#endif
