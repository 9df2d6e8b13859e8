/* peak.h: what the highest point of memory was made of, how it differs from the step before, and what would lower it.
 */
#ifndef CAULK_DIAGNOSE_PEAK_H
#define CAULK_DIAGNOSE_PEAK_H

#include <stdbool.h>
#include <stddef.h>

#include "trace/records.h"
#include "diagnose/load.h"
#include "diagnose/sized.h"
#include "diagnose/thresholds.h"

enum table_kind { TABLE_LINE, TABLE_OP, TABLE_MODULE, TABLE_COUNT };

struct table_row {
    const char *name;
    uint64_t allocated, at_peak, held; /* within the step, at its peak, and at its end */
};

struct table {
    struct table_row *at; /* the most at the peak first */
    size_t count;
};

/* A stretch named with `caulk.phase`. */
struct named_phase {
    const char *name, *device;
    struct rec_span facts;
};

struct peak {
    bool is_known;
    struct rec_anatomy moment;
    const char *device, *where, *code;
    uint64_t parts[CATEGORY_COUNT]; /* they add up to moment.bytes */
    struct sized_texts details[CATEGORY_COUNT];
    uint64_t compared_step; /* 0 if there is no earlier step to compare with */
    struct sized_texts changes, cures;
    struct sized_texts remedies; /* the cures and the knobs, the best first */
    struct load load;
    uint64_t tensor_room, stranded; /* what tensors may take there, or 0; and what was reserved but free at a failure */
    const char *heaviest_stack;     /* the list of blocks that has the most activations, or NULL */
    struct table tables[TABLE_COUNT];
    struct rec_anatomy first_step, steady_step; /* `step` is 0 where there is none */
    struct named_phase *named_phases;           /* in the order in which they first ran */
    size_t named_phase_count;
};

/* Whether a request failed for the allocator's holes. Some of a full card is always in holes. */
static inline bool peak_is_fragmented(uint64_t holes, uint64_t request, uint64_t allocated)
{
    return holes && holes >= request && REACHES(holes, SMALL_SHARE, allocated);
}

const char *peak_category_name(enum category category);
const char *peak_phase_name(uint64_t phase);

#endif
