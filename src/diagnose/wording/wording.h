/* wording.h: makes a diagnosis's words from its messages. It can be done again, for another reader. */
#ifndef CAULK_WORDING_H
#define CAULK_WORDING_H

#include "diagnose/diagnosis.h"

/* Gives what a reader may see of a name or a path. Where there is one, no source text is quoted either. */
typedef const char *wording_filter(struct arena *arena, const char *name);

/* The message's text. `filter` may be NULL. */
const char *wording_of(struct arena *arena, const struct message *message, wording_filter *filter);
/* Sets the reason and the findings' words. What has no message, as in a saved report, keeps the words that it has. */
void wording_apply(struct diagnosis *diagnosis, wording_filter *filter);

#endif
