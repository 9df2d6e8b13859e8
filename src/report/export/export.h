/* export.h: a run, or a snapshot of PyTorch's, in the formats of other viewers. docs/formats.md describes them. */
#ifndef CAULK_EXPORT_H
#define CAULK_EXPORT_H

#include <stdbool.h>

struct err;
struct rec_end;
struct snapshot;
struct text;
struct trace;

/* A run is given one process at a time, so that the traces of a large job need not fit in memory together. */
struct export_format {
    const char *name;
    bool is_binary;
    /* Returns the state that the next two take. *out is complete once `finish` has succeeded. */
    void *(*begin)(struct text *out);
    /* `launcher` is as for diagnosis_of_process. */
    void (*add_process)(void *state, const struct trace *trace, const struct rec_end *launcher);
    /* Releases the state, also when it fails. */
    int (*finish)(void *state, struct err *err);
    /* NULL for the format that a snapshot has already. */
    void (*from_snapshot)(const struct snapshot *snapshot, struct text *out);
};

extern const struct export_format export_perfetto, export_memory_viz, export_csv;

/* Fails if the snapshot has no history. */
int export_snapshot(const struct export_format *format, const struct snapshot *snapshot, struct text *out,
                    struct err *err);

#endif
