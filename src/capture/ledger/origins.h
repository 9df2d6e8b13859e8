/* origins.h: numbers the ways in which blocks come about: a site, a phase, a module and an operator, on one device.
 *
 * Asking for the operator means unwinding the native stack. That is done a limited number of times, and otherwise the
 * operator is known only where the same one has always come. */
#ifndef CAULK_ORIGINS_H
#define CAULK_ORIGINS_H

#include "base/map.h"
#include "base/vec.h"
#include "capture/ledger/dimensions.h"

enum { ORIGINS_SITE_BITS = 1 << 18 };

struct origin {
    const void *module; /* the innermost nn.Module being called; only ever compared */
    uint32_t site, op;
    uint16_t device;
    uint8_t phase, role;
    uint64_t holder;            /* the key of the group in which a census last found one of its blocks */
    uint64_t allocated, window; /* bytes, within the peak's window of that number */
    uint64_t windows;           /* how many have had one of its blocks */
    uint64_t first_serial, last_serial;
};

struct origins {
    VEC(struct origin) all;
    struct origin none;
    struct map numbers;
    struct map streaks; /* how often an operator was asked for, above the number that always came, or 0 */
    VEC(struct dimensions) shapes;
    struct map shape_numbers; /* by the dimensions, and by an origin with a size */
    unsigned early_unwindings, later_unwindings, large_unwindings;
    bool is_early; /* in the first steps, where even an allocation that seems familiar has its operator asked for */
    uint64_t sites_with_nodes[ORIGINS_SITE_BITS / 64];
};

/* What is known of an allocation without unwinding the native stack. */
struct likeness {
    uint64_t bytes;
    const void *stack_top;
};

void origins_free(struct origins *origins);
/* The number of an origin like this one, if only one operator has come at that depth of the native stack; else 0. */
uint32_t origins_recall(const struct origins *origins, const struct origin *origin, struct likeness likeness);
/* Whether the operator may be asked for once more. */
bool origins_afford_operator(struct origins *origins);
/* The same for a block that may be among the largest, whose operator is not left to a guess. */
bool origins_afford_large(struct origins *origins, uint64_t bytes, uint64_t live);
/* 0 only past the limit on their number. */
uint32_t origins_add(struct origins *origins, const struct origin *origin, struct likeness likeness);

/* Blocks of one origin and size are taken to have the same dimensions. */
void origins_note_dimensions(struct origins *origins, uint32_t number, uint64_t bytes,
                             const struct dimensions *dimensions);
struct dimensions origins_dimensions(const struct origins *origins, uint32_t number, uint64_t bytes);

/* Origin 0 is empty. Valid until the next is added. */
static inline struct origin *origins_get(struct origins *origins, uint32_t number)
{
    return number ? &origins->all.at[number - 1] : &origins->none;
}

/* `step` counts the steps that have made nodes. */
void origins_note_node(struct origins *origins, uint32_t site, uint64_t step);
/* Whether the site has ever made an autograd node. */
bool origins_site_has_nodes(const struct origins *origins, uint32_t site);

#endif
