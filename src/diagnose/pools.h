/* pools.h: containers that a pool or a Manager fills from a thread or a process of its own. No line of the user's runs
 * there, so theirs comes from the source. */
#ifndef CAULK_POOLS_H
#define CAULK_POOLS_H

#include "diagnose/contents.h"

/* Gives the finding the user's name and line, if its holder is a pool's results or an object of a Manager. */
void pools_blame(const struct evidence *e, const struct contents *c, struct finding *finding);

#endif
