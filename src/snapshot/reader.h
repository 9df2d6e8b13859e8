/* reader.h: reads a file from torch.cuda.memory._dump_snapshot as traces. It is read as data and never run.
 *
 * Each device has a history of its own, and so becomes a trace of its own, with:
 * - samples of the bytes in use, and censuses that have only rows, at the same moments. These are steps of
 *   CLOCK_FIRST_LOOP, or where the history has too few of those, even stretches of it, counted by the next clock;
 * - the anatomies of the peak and of the last failure, whose parts have a site and no phase or category;
 * - in `snapshot`, what no record has room for.
 * Each event takes a microsecond, since older snapshots have no times. */
#ifndef CAULK_SNAPSHOT_READER_H
#define CAULK_SNAPSHOT_READER_H

#include "trace/reader.h"

/* Whether a file that starts with these bytes should go to snapshot_read. Two bytes are enough. */
bool snapshot_is_pickle(const void *start, size_t size);

/* Shows the visitor at least one trace, or fails with one line that names the file. */
int snapshot_read(const char *path, trace_visitor *visitor, void *context, struct err *err);

#endif
