/* mappings.h: shared mappings of large real files, which are served as private ones so that the file is not copied.
 *
 * The pages that were written are appended to the file's log in `pending` when the program flushes or unmaps them. The
 * file is copied, and the log replayed over it, only if it is opened again after that. Files go by their names. */
#ifndef CAULK_TRIAL_MAPPINGS_H
#define CAULK_TRIAL_MAPPINGS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct mapping {
    char *_Atomic start; /* set last */
    size_t size;
    off_t offset, file_size;
    uint64_t key;
    char *name;
    int protection;
    _Atomic bool is_taken;
};

/* Whether the kernel tells which pages of a mapping were written. */
bool mappings_are_possible(void);
/* MAP_FAILED if the file has to be copied after all. */
void *mappings_add(const char *name, size_t size, int protection, int file, off_t offset);
/* Those that overlap the range, in turn. `after` is NULL for the first. */
struct mapping *mappings_next(struct mapping *after, const void *address, size_t size);
void mappings_forget(struct mapping *mapping);
/* Appends its written pages to the log. False once the log is so long that the file is better copied. */
bool mappings_log(const struct mapping *mapping);
/* By this process, or by one that has flushed. */
bool mappings_were_written(const char *name);
/* Writes the logged pages into a copy. */
int mappings_replay(const char *name, int copy);
/* Turns this process's mappings of the file into shared ones of its copy, with the same contents. */
void mappings_share(const char *name, const char *copy);

#endif
