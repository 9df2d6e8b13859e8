/* deferred.h: large files that are opened for update, and are copied only if they are written.
 *
 * Data sets are often opened so, and only read. The program gets a descriptor of the real file that can only read,
 * marked by a flag that has no effect on it, so the mark survives dup and fork. When the kernel refuses a write on it,
 * the file is copied, the descriptor is moved to the copy, and the write is made again. */
#ifndef CAULK_TRIAL_DEFERRED_H
#define CAULK_TRIAL_DEFERRED_H

#include <fcntl.h>

#include "trial/place.h"

enum { DEFERRED_MARK = O_SYNC | O_APPEND };

static inline bool flags_are_deferred(long flags)
{
    return flags >= 0 && (flags & (DEFERRED_MARK | O_ACCMODE)) == (DEFERRED_MARK | O_RDONLY);
}

bool file_is_deferred(int file);
/* -1 if the file is better copied at once. */
int deferred_open(const struct place *place, int flags);
bool deferred_was_opened(const struct place *place);
/* Moves this process's descriptors and mappings to the copy that the place now has. */
void deferred_follow(const struct place *place);
/* Passes on a stat's result. A file that was copied while open keeps its number, or SQLite takes it for another. */
int deferred_keep_identity(long result, struct stat *status);

#endif
