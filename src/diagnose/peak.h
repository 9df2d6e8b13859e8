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

/* A module, with all that lies in it; or what belongs to none, whose type is "". */
struct branch {
    const char *path, *type;
    uint64_t copies, active; /* repeats that are folded into it, and how many of those have activations */
    uint64_t bytes, parts[CATEGORY_COUNT];
    struct branch *first, *next; /* its children, the largest first */
};

/* The repeated blocks that have the most activations. `path` is that of their list, or NULL if there are none. */
struct stack {
    const char *path, *type;
    uint64_t copies, active, activations;
    bool has_kin; /* other stacks of that type, as a ResNet's stages are */
};

enum { SHAPE_MAX_RANK = 8 };

/* Zeroed if it is unknown. */
struct tensor_shape {
    const char *text, *dtype; /* "8 × 512 int64", and the last word of that or NULL */
    uint64_t sizes[SHAPE_MAX_RANK];
    size_t rank;
};

/* `count` tensors alike, of `bytes` each. Any text may be NULL. */
struct tensor {
    uint64_t bytes, count;
    struct tensor_shape shape;
    enum category category;
    const char *op, *module, *at;
};

struct tensors {
    struct tensor *at; /* the largest first */
    size_t count;
};

/* A device at the peak. All is 0 where its size is unknown. */
struct room {
    uint64_t total, limit; /* its size, and the most that the allocator could hold */
    uint64_t allocated, cached;
    uint64_t missing, headroom; /* for the request that failed; or else to spare */
};

/* The model's input in the peak's step. */
struct batch {
    struct tensor_shape shape, shorter; /* shorter: another step's */
    uint64_t shorter_step;
    bool varies;           /* and the peak with it */
    double growth_to_fail; /* the share by which it would have to grow, if memory grows in proportion; or 0 */
};

struct peak {
    bool is_known;
    struct rec_anatomy moment;
    const char *device, *where, *code;
    uint64_t parts[CATEGORY_COUNT]; /* they add up to moment.bytes */
    uint64_t roles[ROLE_COUNT];
    struct branch tree;
    struct stack stack;
    struct tensors largest;
    struct tensor request;
    const char *autoencoder;     /* diffusers' that made the request, or NULL */
    uint64_t saved_for_backward; /* by graphs that no pass has gone through */
    struct room room;
    struct batch batch;
    struct sized_texts details[CATEGORY_COUNT];
    uint64_t compared_step; /* 0 if there is no earlier step to compare with */
    struct sized_texts changes, cures;
    struct sized_texts remedies; /* the cures and the knobs, the best first */
    struct load load;
    uint64_t tensor_room, stranded; /* what tensors may take there, or 0; and what was reserved but free at a failure */
    struct table tables[TABLE_COUNT];
    struct rec_anatomy first_step, steady_step; /* `step` is 0 where there is none */
    struct named_phase *named_phases;           /* in the order in which they first ran */
    size_t named_phase_count;
};

/* Whether a request failed for the allocator's holes. Some of a full card is always in holes, and
 * a small request then fails. */
static inline bool peak_is_fragmented(uint64_t holes, uint64_t request, uint64_t allocated)
{
    return request && holes >= request &&
           REACHES(holes, REACHES(request, NOTABLE_SHARE, holes) ? NOTABLE_SHARE : CLEAR_SHARE, allocated);
}

/* Whether graphs that wait for a backward pass have a good part of it. */
static inline bool peak_is_recorded(const struct peak *peak)
{
    return REACHES(peak->saved_for_backward, LARGE_SHARE, peak->moment.bytes);
}

const char *peak_category_name(enum category category);
/* In the JSON report. */
const char *peak_category_key(enum category category);
const char *peak_role_key(enum role role);
const char *peak_phase_name(uint64_t phase);

#endif
