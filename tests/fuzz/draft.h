/* draft.h: a trace as a list of records that can be edited.
 *
 * Records refer to each other by position, and a census or an anatomy counts those before it. One wrong count makes the
 * reader drop all later censuses, so draft_write sets the counts and the positions again. */
#ifndef CAULK_FUZZ_DRAFT_H
#define CAULK_FUZZ_DRAFT_H

#include "base/text.h"
#include "base/vec.h"
#include "trace/codec.h"
#include "trace/records.h"

#define DRAFT_MEMBER(number, tag, name, plural) struct rec_##name name;
struct entry {
    struct frame frame;
    bool has_fields; /* else its payload is written as it is */
    bool is_dropped;
    union {
        uint64_t fields[TRACE_MAX_FIELDS];
        TRACE_RECORDS(DRAFT_MEMBER)
    };
};
#undef DRAFT_MEMBER

struct draft {
    VEC(struct entry) entries; /* their payloads point into the bytes that were read */
    uint64_t dice;
    bool keeps_counts; /* as they are, right or wrong */
};

struct draft draft_read(const void *bytes, size_t size, uint64_t seed);
void draft_write(struct draft *draft, struct text *out);
void draft_free(struct draft *draft);

/* A random number under the limit. */
uint64_t draft_draw(struct draft *draft, uint64_t limit);
/* A random entry, where each type is as likely as any other. NULL if there is none. */
struct entry *draft_pick(struct draft *draft);
/* 0 for a string, or for a type that is unknown. */
size_t draft_field_count(unsigned type);
/* Drops a random share of the records of one type. A group goes from every census, and with all that it holds. */
void draft_thin(struct draft *draft, unsigned type);

#endif
