/* origins.h: numbers the ways in which blocks come about: a site, a phase, a module and an operator, on one device.
 * Everything here needs the lock. */
#ifndef CAULK_ORIGINS_H
#define CAULK_ORIGINS_H

#include <stdbool.h>
#include <stdint.h>

struct origin {
    const void *module; /* the innermost nn.Module being called; only ever compared */
    uint32_t site, op;
    uint16_t device;
    uint8_t phase;
    uint64_t holder;            /* the key of the group in which a census last found one of its blocks */
    uint64_t allocated, window; /* bytes, within the peak's window of that number */
};

/* What is known of an allocation without unwinding the native stack. */
struct likeness {
    uint64_t bytes;
    const void *stack_top;
};

/* The operator is not asked for at each allocation, but taken to be that of the last one of the same size, or
 * else the only one that has come at that depth of the stack. Returns 0 where that is unknown, or where the operator
 * should be asked for all the same. */
uint32_t origins_recall(const struct origin *origin, struct likeness likeness);
/* Whether the operator may be asked for once more. */
bool origins_afford_operator(void);
/* 0 only past the limit on their number; that origin exists, and is empty. */
uint32_t origins_add(const struct origin *origin, struct likeness likeness);
/* Valid while the lock is held. */
struct origin *origins_get(uint32_t number);
uint32_t origins_count(void);
/* While on, and as long as the allowance lasts, an operator is taken on trust only after it has come several times
 * with the same size and the same depth of the native stack, and no other ever has. */
void origins_set_thorough(bool on);
bool origins_is_thorough(void);

void origins_note_node(uint32_t site);
/* Whether the site has ever made an autograd node. */
bool origins_site_has_nodes(uint32_t site);

#endif
