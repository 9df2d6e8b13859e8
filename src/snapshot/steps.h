/* steps.h: the program's steps, which a snapshot does not record. */
#ifndef CAULK_SNAPSHOT_STEPS_H
#define CAULK_SNAPSHOT_STEPS_H

#include "snapshot/lives.h"

struct steps {
    VEC(uint32_t) starts; /* moments, at the same place in each step */
    bool is_one_pass;
};

struct steps steps_find(const struct snapshot *snapshot, const life_list *lives, const struct stack *stacks);

#endif
