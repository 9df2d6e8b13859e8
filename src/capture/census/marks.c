#include "capture/census/marks.h"

#include "base/util.h"
#include "capture/core/guard.h"

enum { PER_PAGE = MARKS_PAGE / MARKS_GRAIN, PER_REGION = MARKS_REGION / MARKS_PAGE, FIRST_ROOM = 1 << 16 };

/* Nothing starts at 0 in either table, so that 0 can mean "none". */
static __attribute__((noinline)) uint64_t add_region(struct marks *marks, uint64_t region)
{
    size_t start = max_u64(marks->pages.count, PER_REGION);
    guard_need(vec_reserve(&marks->pages, max_u64(start + PER_REGION, FIRST_ROOM)) &&
               map_put(&marks->regions, region, start));
    marks->pages.count = start + PER_REGION;
    return start;
}

static __attribute__((noinline)) uint32_t add_page(struct marks *marks)
{
    size_t start = max_u64(marks->all.count, PER_PAGE);
    guard_need(start < UINT32_MAX && vec_reserve(&marks->all, max_u64(start + PER_PAGE, FIRST_ROOM)));
    marks->all.count = start + PER_PAGE;
    /* A write first: reading fresh memory and then writing to it takes two page faults. */
    marks->all.at[start] = 0;
    return (uint32_t)start;
}

size_t marks_place(struct marks *marks, const void *object)
{
    uintptr_t address = (uintptr_t)object;
    uint64_t region = address / MARKS_REGION + 1, pages = map_get(&marks->regions, region);
    if (!pages) pages = add_region(marks, region);
    uint32_t *page = &marks->pages.at[pages + address % MARKS_REGION / MARKS_PAGE];
    if (!*page) *page = add_page(marks);
    return *page + address % MARKS_PAGE / MARKS_GRAIN;
}

void marks_free(struct marks *marks)
{
    map_free(&marks->regions);
    vec_free(&marks->pages);
    vec_free(&marks->all);
}
