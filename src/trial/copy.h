/* copy.h: makes a trial's own copy of a real file. The folder for it exists in the mirror. */
#ifndef CAULK_TRIAL_COPY_H
#define CAULK_TRIAL_COPY_H

#include "trial/place.h"

enum { COPY_CHEAP_BYTES = 8 << 20 };

/* The copy shares the file's blocks where the file system can do that, and keeps its holes. It appears whole or not at
 * all. If there is no room for it, the trial stops: the program would otherwise meet an error that is not its own. */
int copy_up(const struct place *place, bool keep_contents);
/* Whether that would take little time and room. */
bool copy_is_cheap(const struct place *place, int source);

#endif
