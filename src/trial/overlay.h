/* overlay.h: reads and changes a trial's view of the file system, so that nothing reaches the user's files.
 *
 * A path that is returned is absolute, or relative to the place's folder. */
#ifndef CAULK_TRIAL_OVERLAY_H
#define CAULK_TRIAL_OVERLAY_H

#include "trial/place.h"

/* The path to look at, which leads nowhere for a file that was removed. A real folder comes before its copy. */
const char *overlay_reading(const struct place *place);
/* Readies the place for a new file, and returns the path to make. NULL, with errno, if there can be none. */
const char *overlay_making(struct place *place, bool may_exist);
/* Copies the real file if there is no copy yet, and returns the path to change. NULL with errno. */
const char *overlay_changing(struct place *place, bool keep_contents);
/* Copies the real file if it was written through a mapping, so that whoever opens it sees that. */
int overlay_catch_up(struct place *place);
/* `may_defer` lets a large file stay uncopied until it is written: see deferred.h. */
int overlay_open(int folder, const char *path, int flags, mode_t mode, bool may_defer);
/* The place of a file that is open. */
struct place *overlay_find_open(int file, struct place *out);
int overlay_remove(struct place *place, bool is_folder);
int overlay_rename(struct place *from, struct place *to, unsigned flags);

#endif
