/* anatomy.h: writes what the current step's peak was made of. The census just taken says what each block is. */
#ifndef CAULK_ANATOMY_H
#define CAULK_ANATOMY_H

#include "capture/census/tree.h"

/* A zeroed one is ready. The caller frees it, also after a fault. */
struct anatomy {
    struct rec_anatomy head;
    VEC(struct rec_part) parts; /* until they are written, `op` is the ledger's number */
    struct map positions;
    struct rec_part spare; /* takes what is counted once memory has run out */
    bool ran_out;
    struct ledger *ledger;
};

/* Gathers the parts, and adds the twigs that they refer to to *wanted. Sets all of the head but its census, clock, step
 * and resident size; a failed allocation overrides the kind. Needs a guard. */
void anatomy_gather(struct anatomy *anatomy, enum anatomy_kind kind, struct tree *tree, struct map *wanted);
void anatomy_write(struct anatomy *anatomy, struct writer *writer);
void anatomy_free(struct anatomy *anatomy);

#endif
