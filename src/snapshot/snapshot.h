/* snapshot.h: reports on a file from torch.cuda.memory._dump_snapshot, which is read as data and never run.
 *
 * For the executable only: it relies on mem_heap.c, which never returns NULL. */
#ifndef CAULK_SNAPSHOT_H
#define CAULK_SNAPSHOT_H

#include <stdbool.h>
#include <stddef.h>

struct err;
struct snapshot;
struct text;

/* Whether a file that starts with these bytes should go to snapshot_load. Two bytes are enough. */
bool snapshot_is_pickle(const void *start, size_t size);
/* Reads and analyses the file, and sets *out on success. A failure is described in one line that names the file. */
int snapshot_load(struct snapshot **out, const char *path, struct err *err);
/* Both append to *out. No control character from the file reaches either. */
void snapshot_text(const struct snapshot *snapshot, bool colour, struct text *out);
void snapshot_json(const struct snapshot *snapshot, struct text *out);
/* Accepts NULL. */
void snapshot_free(struct snapshot *snapshot);

#endif
