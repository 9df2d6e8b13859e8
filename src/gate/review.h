/* review.h: what a comment on a line of a pull request needs, in whichever format. Results live in the arena. */
#ifndef CAULK_REVIEW_H
#define CAULK_REVIEW_H

#include "diagnose/diagnosis.h"

/* The finding in a few lines. */
const char *review_comment(struct arena *arena, const struct diagnosis *run, const struct finding *finding,
                           bool with_place);
/* The file relative to its repository, or NULL if it belongs to none. `workspace` is the folder that a CI job checks
 * out into, and `folder` the one that the program ran in. Either may be NULL. */
const char *review_file(struct arena *arena, const char *workspace, const char *folder, const char *file);

#endif
