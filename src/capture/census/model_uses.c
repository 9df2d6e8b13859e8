#include "capture/census/model_uses.h"

#include "capture/core/guard.h"
#include "capture/core/lock.h"

static struct rec_model *record_of(const struct model_uses *uses, uint32_t member)
{
    uint64_t position = member ? map_get(&uses->positions, models_root_twig(uses->roles->models, member)) : 0;
    return position ? &uses->all.at[position - 1] : NULL;
}

static uint64_t earlier(uint64_t serial, uint64_t known)
{
    return known ? min_u64(serial, known) : serial;
}

static void count_block(const struct block *block, void *context)
{
    const struct model_uses *uses = context;
    const struct claim *claim = roles_claim(uses->roles, block);
    struct rec_model *model = claim ? record_of(uses, claim->member) : NULL;
    if (!model || block->device != uses->ledger->peak.course.device) return;
    model->bytes += block->bytes;
    model->made = earlier(block->serial, model->made);
    if (role_category(claim->role) == CATEGORY_PARAMETERS && !model->site)
        model->site = origins_get(&uses->ledger->origins, block->origin)->site;
}

static void count_calls(const struct model_uses *uses)
{
    vec_each (origin, &uses->ledger->origins.all) {
        struct rec_model *model = record_of(uses, models_find(uses->roles->models, origin->module));
        if (!model || !origin->first_serial) continue;
        model->first_call = earlier(origin->first_serial, model->first_call);
        model->last_call = max_u64(model->last_call, origin->last_serial);
        model->steps = max_u64(model->steps, origin->windows);
    }
}

void model_uses_gather(struct model_uses *uses, const struct roles *roles, struct map *wanted)
{
    uses->roles = roles;
    uses->ledger = roles->tree->ledger;
    vec_each (member, &roles->models->members)
        if (!member->parent && !map_get(&uses->positions, member->twig))
            guard_need(vec_add(&uses->all, (struct rec_model){.holder = member->twig}) &&
                       map_put(&uses->positions, member->twig, uses->all.count));
    lock_take();
    blocks_each(&uses->ledger->blocks, count_block, uses);
    count_calls(uses);
    lock_release();
    size_t kept = 0;
    vec_each (model, &uses->all) {
        if (!model->first_call || !model->bytes) continue;
        guard_need(map_put(wanted, model->holder, 1));
        model->holder = TWIG(roles->tree, model->holder)->key;
        uses->all.at[kept++] = *model;
    }
    uses->all.count = kept;
}

void model_uses_free(struct model_uses *uses)
{
    vec_free(&uses->all);
    map_free(&uses->positions);
}
