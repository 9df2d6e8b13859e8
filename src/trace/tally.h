/* tally.h: the limits of one trace, which bound the reader's memory. The writer stops short of them. */
#ifndef CAULK_TALLY_H
#define CAULK_TALLY_H

#include <stddef.h>

#include "trace/records.h"

#define TRACE_MAX_FILE_SIZE (UINT64_C(256) * 1000 * 1000)
enum { TRACE_MAX_RECORDS = 4000000, TRACE_MAX_GROUPS = 2000000, TRACE_MAX_CENSUSES = 50000 };

struct trace_tally {
    uint64_t records, groups, censuses;
};

static inline void tally_add(struct trace_tally *tally, unsigned type)
{
    tally->records++;
    tally->groups += type == RECORD_GROUP;
    tally->censuses += type == RECORD_CENSUS;
}

/* `what` is NULL if there is no excess. */
struct tally_excess {
    const char *what;
    uint64_t limit;
};

/* What there is more of than this percentage of its limit. */
static inline struct tally_excess tally_exceeds(const struct trace_tally *tally, uint64_t percentage)
{
    if (100 * tally->groups > percentage * TRACE_MAX_GROUPS)
        return (struct tally_excess){"census groups", TRACE_MAX_GROUPS};
    if (100 * tally->censuses > percentage * TRACE_MAX_CENSUSES)
        return (struct tally_excess){"censuses", TRACE_MAX_CENSUSES};
    if (100 * tally->records > percentage * TRACE_MAX_RECORDS)
        return (struct tally_excess){"records", TRACE_MAX_RECORDS};
    return (struct tally_excess){NULL, 0};
}

#endif
