/* written.h: the binary files that a trial wrote, as python/caulk/fix/contents.py sketched their parts.
 *
 * A file is known by its own name without digits, and by its place among those that share that, since folders and
 * numbers often come from the clock. */
#ifndef CAULK_WRITTEN_H
#define CAULK_WRITTEN_H

#include "fix/results.h"

struct written_part {
    uint64_t key;
    const char *file, *label; /* the label is empty for a file that has no named parts */
    uint64_t frame;           /* a hash of all but its floats */
    struct result floats;
};

/* Sorted by key. */
typedef VEC(struct written_part) written;

/* Each line starts with a place in `files`, whose names must outlive *out. Parts named as a cost are left out. */
void written_parse(written *out, struct arena *arena, const char *const *files, size_t file_count, const char *lines);
size_t written_count_files(const written *parts);
/* The first part that differs by more than the relative tolerance, or that only one trial has; NULL if none does. A
 * part in which `again`, a second run of the original, differs by more too is noise. `again` may be NULL. */
const struct written_part *written_compare(const written *original, const written *again, const written *other,
                                           double tolerance);

#endif
