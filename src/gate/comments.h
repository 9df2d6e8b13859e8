/* comments.h: the comments that belong to one statement of Python source. */
#ifndef CAULK_COMMENTS_H
#define CAULK_COMMENTS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct comment {
    const char *start; /* at the # */
    uint64_t line;
    bool is_above; /* on a line of its own, before the statement */
};

struct comments {
    VEC(struct comment) list;
};

/* Those on any line of the statement that covers `line`, and those directly above it. A # in a string is none. The
 * caller frees the list. */
struct comments comments_of_statement(const char *source, uint64_t line);

#endif
