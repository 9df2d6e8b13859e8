/* reader.h: one process's trace, read whole.
 *
 * Reading stops at the first record that is cut short or damaged, and keeps all before it. Whatever the file held,
 * a census's parents and links point inside that census, and the accessors accept any number. No string holds
 * a secret. */
#ifndef CAULK_READER_H
#define CAULK_READER_H

#include "base/arena.h"
#include "base/vec.h"
#include "trace/snapshot.h"
#include "trace/tally.h"

struct err;

struct census {
    struct rec_census head;
    uint64_t number; /* from 1 */
    /* Never NULL, so that a loop may add a count of 0 to them. */
    const struct rec_group *groups;
    const struct rec_link *links;
    const struct rec_row *rows;
};

#define TRACE_VECTOR(number, tag, name, plural) VEC(struct rec_##name) plural;
struct trace {
    TRACE_RECORDS(TRACE_VECTOR)
    VEC(const char *) strings;
    VEC(struct census) censuses;
    VEC(size_t) first_parts;         /* of each anatomy */
    struct rec_process process;      /* the latest */
    size_t unread_bytes;             /* the torn or damaged tail */
    const struct snapshot *snapshot; /* NULL unless it was read from one */
    struct arena arena;
};
#undef TRACE_VECTOR

/* `launcher` is how the process was seen to end from outside, or NULL. Neither it nor the trace outlives the call. */
typedef void trace_visitor(void *context, const struct trace *trace, const struct rec_end *launcher);

/* On success the caller releases *trace with trace_free. `name` appears in errors. */
int trace_parse(struct trace *trace, const void *bytes, size_t size, const char *name, struct err *err);
int trace_load(struct trace *trace, const char *path, struct err *err);
void trace_free(struct trace *trace);

/* The first of the parts of one of the trace's own anatomies. */
const struct rec_part *trace_parts(const struct trace *trace, const struct rec_anatomy *anatomy);
/* The device's latest record with the driver's figures, or an empty one. */
const struct rec_device *trace_driver_reading(const struct trace *trace, uint64_t device);
/* "" for none. */
const char *trace_string(const struct trace *trace, uint64_t number);
/* An empty site for none. */
const struct rec_site *trace_site(const struct trace *trace, uint64_t number);
/* The file as it was during the run, or NULL. */
const char *trace_source(const struct trace *trace, uint64_t file);

#endif
