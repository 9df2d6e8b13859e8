/* links.h: objects of which each keeps the one before it, as a search tree's new root keeps its parent, or a deep copy
 * of a model the copy that the model already had. There is no container to empty: a link has to be cut. */
#ifndef CAULK_LINKS_H
#define CAULK_LINKS_H

#include "diagnose/contents.h"

/* Rewords the finding if its keeping line puts a new object at the head of such a chain. */
void links_explain(const struct evidence *e, const struct contents *c, struct finding *finding);

#endif
