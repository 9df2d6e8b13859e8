/* prune.h: makes small, finished twigs part of their parents. Libraries have a hundred thousand of those, and none
 * would be written or remembered. */
#ifndef CAULK_PRUNE_H
#define CAULK_PRUNE_H

#include "capture/census/tree.h"

/* Looks at the twigs from `first` on that come after all pinned ones, and renumbers those that stay. No object may be
 * waiting to be counted. */
void prune_twigs(struct tree *tree, size_t first);

#endif
