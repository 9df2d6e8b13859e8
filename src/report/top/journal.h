/* journal.h: the live view as plain lines, for a pipe or a log file. */
#ifndef CAULK_JOURNAL_H
#define CAULK_JOURNAL_H

#include "base/map.h"
#include "report/top/board.h"

/* A zeroed journal has said nothing yet. */
struct journal {
    struct map said; /* hash of a subject -> hash of what was last said about it */
};

/* Writes what has changed since the last call. Each line starts with `stamp`. */
void journal_put(struct journal *journal, const struct board *board, const char *stamp, struct text *out);
void journal_free(struct journal *journal);

#endif
