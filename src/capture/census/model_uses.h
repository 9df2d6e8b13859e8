/* model_uses.h: when each whole model was made and called, for a run that has run out of memory. */
#ifndef CAULK_MODEL_USES_H
#define CAULK_MODEL_USES_H

#include "capture/census/roles.h"

/* A zeroed one is empty. A record's `holder` is a twig until model_uses_gather returns. */
struct model_uses {
    VEC(struct rec_model) all;
    struct map positions; /* by twig, from 1 */
    const struct roles *roles;
    struct ledger *ledger;
};

/* Adds the models' twigs to *wanted. Needs a guard, and takes the lock. */
void model_uses_gather(struct model_uses *uses, const struct roles *roles, struct map *wanted);
void model_uses_free(struct model_uses *uses);

#endif
