/* anatomy.h: writes what the current step's peak was made of. The census just taken says what each block is. */
#ifndef CAULK_ANATOMY_H
#define CAULK_ANATOMY_H

#include "capture/census/model_uses.h"

/* A part before it is written. Its `op` is the ledger's number, `module` an address, and `owner` a position among the
 * models. */
struct draft {
    struct rec_part part;
    struct dimensions largest;
};

/* A zeroed one is ready. The caller frees it, also after a fault. */
struct anatomy {
    struct rec_anatomy head;
    VEC(struct draft) drafts;
    struct map positions;
    struct draft refused; /* the request that failed */
    struct dimensions input;
    VEC(struct timeline) timeline; /* one, which is too large for a thread's stack */
    struct models models;
    struct roles roles;
    struct model_uses uses;
    bool ran_out;
    struct ledger *ledger;
};

/* Gathers the parts, and adds the twigs that they refer to to *wanted. Sets all of the head but its census, clock, step
 * and resident size; a failed allocation overrides the kind. `written` has the modules that the trace has. Needs a
 * guard. */
void anatomy_gather(struct anatomy *anatomy, enum anatomy_kind kind, struct tree *tree, struct map *wanted,
                    struct map *written);
void anatomy_write(struct anatomy *anatomy, struct writer *writer);
void anatomy_free(struct anatomy *anatomy);

#endif
