/* suspects.h: compares a tree with the censuses before it, and sets probes and searches on what has grown. It judges
 * only where to look closer: the diagnosis is not its business. */
#ifndef CAULK_SUSPECTS_H
#define CAULK_SUSPECTS_H

#include "capture/census/tree.h"

/* Needs the tree added up, and a guard. Adds to *wanted the twigs that the trace must have. */
void suspects_follow(struct tree *tree, const struct rec_census *head, struct map *wanted);
void suspects_forget(void);

#endif
