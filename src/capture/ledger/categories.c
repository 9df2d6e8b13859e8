#include "capture/ledger/categories.h"

#include "base/util.h"

enum role categories_role(struct origins *origins, const struct block *block)
{
    const struct origin *origin = origins_get(origins, block->origin);
    /* While it is gathered, a copy stands in its module as the parameter. */
    if (origin->role == ROLE_GATHERED) return ROLE_GATHERED;
    enum role role = block->role ? block->role : origin->role;
    /* In training, the backward pass needs the keys and values whether or not a cache has them. */
    if (role == ROLE_KV_CACHE && block->origin && origins_site_has_nodes(origins, origin->site)) return ROLE_NONE;
    return !role && origin->module && block->phase == PHASE_BACKWARD ? ROLE_RECOMPUTED : role;
}

static enum category category_of_old(const struct peak *peak, const struct block *block)
{
    /* No census saw the last step's gradients, but nothing else that a backward pass makes lasts so long. */
    if (block->phase == PHASE_BACKWARD && !block->holder && !block->address) return CATEGORY_GRADIENTS;
    return block->serial <= peak->setup_serial ? CATEGORY_INPUTS : CATEGORY_REMAINS;
}

static bool is_of_the_model(const struct peak *peak, struct origins *origins, const struct block *block)
{
    /* Of a block that was not looked at, only its time is known. */
    if (!block->origin) return peak->forward_serial && block->serial >= peak->forward_serial;
    const struct origin *origin = origins_get(origins, block->origin);
    return origin->module || (origins_site_has_nodes(origins, origin->site) && block->serial > peak->setup_serial);
}

enum category categories_of(const struct peak *peak, struct origins *origins, const struct block *block,
                            bool step_has_ended)
{
    enum role role = categories_role(origins, block);
    if (role_category(role) != CATEGORY_COUNT) return role_category(role);
    bool is_old = block->serial <= peak->window_serial;
    /* A loop's turn is seen at an allocation, whose tensor has no name yet. */
    if (block->device && block->address && !block->holder &&
        (is_old || (step_has_ended && !origins_dimensions(origins, block->origin, block->bytes).rank)))
        return CATEGORY_UNOWNED;
    if (is_old) return category_of_old(peak, block);
    if (block->phase != PHASE_FORWARD) return CATEGORY_TEMPORARIES;

    bool died_in_forward = block->died_before_backward && !peak_is_frozen(peak);
    if (is_of_the_model(peak, origins, block)) return died_in_forward ? CATEGORY_TEMPORARIES : CATEGORY_ACTIVATIONS;
    return died_in_forward && peak->has_backward ? CATEGORY_TEMPORARIES : CATEGORY_INPUTS;
}

void categories_enter(struct timeline *timeline, const struct peak *peak, const struct block *block,
                      enum category category, uint64_t serial)
{
    timeline_add(timeline, excess(block->serial, peak->window_serial), serial - peak->window_serial, category,
                 block->bytes);
}
