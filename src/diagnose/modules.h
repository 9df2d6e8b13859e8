/* modules.h: the modules that an anatomy's parts belong to, and the peak as a tree of them. */
#ifndef CAULK_DIAGNOSE_MODULES_H
#define CAULK_DIAGNOSE_MODULES_H

#include "diagnose/evidence.h"

enum { MAX_MODULE_DEPTH = 24 };

/* From the whole model down. Paths live in the working arena. */
struct module_chain {
    struct module_link {
        const char *path, *type;
        uint64_t copies;
    } at[MAX_MODULE_DEPTH];
    size_t count;
};

/* Repeats are folded, as in `model.layers.*.mlp`, if that is asked for or the anatomy does not tell them apart. */
struct module_chain modules_chain(const struct evidence *e, const struct rec_anatomy *anatomy,
                                  const struct rec_part *part, bool folds);
/* "model.layers[2].linear1 (Linear)", or NULL. */
const char *modules_name(const struct evidence *e, const struct rec_anatomy *anatomy, const struct rec_part *part,
                         bool folds);
/* What stands in the place of a module's name for a part that has none. */
const char *modules_stand_in(const struct rec_part *part);
/* Fills the peak's `tree` and `stack`. */
void modules_describe(const struct evidence *e, const struct rec_anatomy *anatomy);

#endif
