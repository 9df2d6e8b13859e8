#include "capture/census/marks.h"

#include "base/util.h"
#include "capture/core/guard.h"

enum { PAGES_PER_REGION = 64, REGION = PAGES_PER_REGION * MARKS_PER_PAGE * MARKS_GRAIN, FIRST_ROOM = 1 << 14 };

/* Nothing starts at 0 in either table, so that 0 can mean "none". */
static __attribute__((noinline)) uint64_t add_region(struct marks *marks, uint64_t region)
{
    size_t start = max_u64(marks->pages.count, 1);
    guard_need(vec_reserve(&marks->pages, max_u64(start + PAGES_PER_REGION, FIRST_ROOM)) &&
               map_put(&marks->regions, region, start));
    marks->pages.count = start + PAGES_PER_REGION;
    /* A write first: reading fresh memory and then writing to it takes two page faults. */
    vec_last(&marks->pages)->run = 0;
    return start;
}

size_t marks_place(struct marks *marks, const void *object)
{
    uintptr_t address = (uintptr_t)object;
    uint64_t region = address / REGION + 1, first_page = map_get(&marks->regions, region);
    if (!first_page) first_page = add_region(marks, region);
    return first_page * MARKS_PER_PAGE + address % REGION / MARKS_GRAIN;
}

static uint32_t take_run(struct marks *marks, unsigned room)
{
    uint32_t *first_free = &marks->free_runs[__builtin_ctz(room)], run = *first_free;
    if (run) {
        *first_free = marks->numbers.at[run];
        return run;
    }
    size_t start = max_u64(marks->numbers.count, 1);
    guard_need(start + room < UINT32_MAX && vec_reserve(&marks->numbers, max_u64(start + room, FIRST_ROOM)));
    marks->numbers.count = start + room;
    return (uint32_t)start;
}

/* Moves the page's numbers to a longer run if theirs is full. */
static void make_room(struct marks *marks, struct marks_page *page, unsigned count)
{
    if (count & (count - 1)) return;
    uint32_t full = page->run;
    page->run = take_run(marks, count ? 2 * count : 1);
    if (!count) return;
    memcpy(&marks->numbers.at[page->run], &marks->numbers.at[full], count * sizeof *marks->numbers.at);
    marks->numbers.at[full] = marks->free_runs[__builtin_ctz(count)];
    marks->free_runs[__builtin_ctz(count)] = full;
}

void marks_set(struct marks *marks, size_t place, uint32_t number)
{
    struct marks_page *page = &marks->pages.at[place / MARKS_PER_PAGE];
    uint64_t bit = UINT64_C(1) << place % MARKS_PER_PAGE, in_run = page->low & page->high;
    if (number < MARKS_LARGE && !(in_run & bit)) {
        page->low = (page->low & ~bit) | (number & 1 ? bit : 0);
        page->high = (page->high & ~bit) | (number & 2 ? bit : 0);
        return;
    }
    /* An object that has entered the run stays there, whatever its number becomes. */
    unsigned rank = (unsigned)__builtin_popcountll(in_run & (bit - 1));
    if (!(in_run & bit)) {
        unsigned count = (unsigned)__builtin_popcountll(in_run);
        make_room(marks, page, count);
        uint32_t *run = &marks->numbers.at[page->run];
        for (unsigned at = count; at > rank; at--) run[at] = run[at - 1];
        page->low |= bit;
        page->high |= bit;
    }
    marks->numbers.at[page->run + rank] = number;
}

void marks_free(struct marks *marks)
{
    map_free(&marks->regions);
    vec_free(&marks->pages);
    vec_free(&marks->numbers);
    *marks = (struct marks){0};
}
