/* excerpts.h: puts the lines of packages that sites name into the trace, each with its package and version. Whole files
 * would be too large. */
#ifndef CAULK_EXCERPTS_H
#define CAULK_EXCERPTS_H

#include "base/vec.h"
#include "trace/writer.h"

struct package {
    uint64_t name, version; /* strings */
    size_t folder_length;
};

/* A zeroed one is empty. */
struct excerpts {
    struct map written;           /* by file and line */
    struct map package_of_folder; /* a position in `packages` plus 1 */
    VEC(struct package) packages;
};

/* Once for each line. The file's name is the trace's string of that number. */
void excerpts_publish(struct excerpts *excerpts, struct writer *writer, uint64_t file, const char *path, uint64_t line);
void excerpts_free(struct excerpts *excerpts);

#endif
