/* certainty.h: settles which links lead to the subject of `caulk.why`.
 *
 * A link says only that some object of one twig refers to some object of another, and that need not be the one that
 * keeps the subject. So the objects of the twigs in question are looked at again, one by one. Needs a guard. */
#ifndef CAULK_CERTAINTY_H
#define CAULK_CERTAINTY_H

#include "capture/census/tree.h"

/* A zeroed one is ready. The caller frees it, also after a fault. */
struct certainty {
    VEC(struct pending) objects;
    struct map leading; /* the objects from which the subject is reached */
    struct map pairs;   /* of twigs, between which a reference leads there */
};

/* `keepers` has the twigs from which links and children lead to the subject. A link into one of them that leads on
 * gets as many references as that twig has objects, and one that does not gets none. One that may lead on through an
 * autograd graph is left as it is. */
void certainty_settle(struct certainty *c, struct tree *tree, const struct map *keepers, PyObject *subject);
void certainty_free(struct certainty *c);

#endif
