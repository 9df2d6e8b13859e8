/* roles.h: asks the models and the optimizers what their tensors are.
 *
 * A census gives a storage to the first name that reaches it, which may be a saved state dict or a list of views. This
 * corrects the roles in the ledger, and says which module each tensor belongs to. Needs a guard. */
#ifndef CAULK_ROLES_H
#define CAULK_ROLES_H

#include "capture/census/models.h"

struct claim {
    enum role role;
    uint32_t member; /* its position among the models, or 0 */
    struct dimensions dimensions;
};

/* A zeroed one is empty. */
struct roles {
    VEC(struct claim) claims;
    struct map positions;         /* a block's address -> its claim, from 1 */
    struct map members;           /* a parameter -> its module's position, plus 1 */
    struct map optimised;         /* the parameters that an optimizer has */
    struct map by_twig;           /* a twig -> the role that its path gives, plus 1 */
    struct map weights, suspects; /* hashes of what the weights are like; and tallies of blocks like them, by site */
    uint64_t trainable, awaiting_masters; /* parameters; and elements of narrow ones that no optimizer has */
    struct tree *tree;
    const struct models *models;
};

void roles_assign(struct roles *roles, struct tree *tree, const struct models *models);
void roles_free(struct roles *roles);
/* NULL if no model or optimizer has the block. */
const struct claim *roles_claim(const struct roles *roles, const struct block *block);
/* Whether a tensor that this module's call made is one of its weights in a narrower type, as autocast makes. */
bool roles_is_cast(const struct roles *roles, uint32_t member, const struct dimensions *dimensions);

#endif
