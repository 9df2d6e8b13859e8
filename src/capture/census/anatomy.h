/* anatomy.h: writes what the current step's peak was made of. The census just taken says what each block is. */
#ifndef CAULK_ANATOMY_H
#define CAULK_ANATOMY_H

#include "capture/census/tree.h"

/* Gathers the parts, and adds the twigs that they refer to to *wanted. Sets all of *head but its kind, census, clock,
 * step and resident size; a failed allocation overrides the kind. Needs a guard. */
void anatomy_gather(struct tree *tree, struct map *wanted, struct rec_anatomy *head);
/* Writes what was gathered, unless head is NULL, and releases it. */
void anatomy_finish(const struct rec_anatomy *head);

#endif
