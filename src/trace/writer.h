/* writer.h: appends records to one trace file.
 *
 * Records wait in memory until writer_flush. No descriptor stays open between flushes, so a program that closes or
 * reuses descriptors cannot be harmed. Not thread-safe. */
#ifndef CAULK_WRITER_H
#define CAULK_WRITER_H

#include <limits.h>

#include "base/map.h"
#include "base/secrets.h"
#include "base/text.h"
#include "trace/tally.h"

struct err;

struct writer {
    char path[PATH_MAX];
    struct text pending;
    struct map strings; /* hash of the text -> its number */
    uint64_t string_count;
    uint64_t size;             /* of what is in the file for good */
    uint64_t extent;           /* of the file, with the tail that the next flush overwrites */
    struct rec_sample interim; /* its tick is 0 if there is none */
    struct trace_tally tally;
    struct secrets secrets;
    struct text plain, hidden; /* room for a new string, with and without its secrets */
    bool has_ended;
};

/* The file is made by the first flush, readable by its owner alone, and must not exist. */
int writer_init(struct writer *writer, const char *path, struct err *err);
void writer_free(struct writer *writer);

/* Returns the string's number, and writes it the first time, without its secrets. The empty string is 0. */
uint64_t writer_bytes(struct writer *writer, const char *bytes, size_t size);
uint64_t writer_string(struct writer *writer, const char *string);
/* The same for Python source. */
uint64_t writer_python(struct writer *writer, const char *source);

#define WRITER_DECLARE(number, tag, name, plural)                                                                      \
    void writer_##name(struct writer *writer, const struct rec_##name *record);
TRACE_RECORDS(WRITER_DECLARE)
#undef WRITER_DECLARE

/* A sample that ends the file only until the next one is written, so that a long run's trace is fresh and yet small. */
void writer_interim(struct writer *writer, const struct rec_sample *sample);

/* Whether the trace is close to one of the reader's limits. */
bool writer_is_full(const struct writer *writer);

/* Also reports memory that ran out since the last flush. A failure leaves the file with a torn end, which tells a
 * reader that something is missing. The records are kept, and a later flush that succeeds mends it. */
int writer_flush(struct writer *writer, struct err *err);

#endif
