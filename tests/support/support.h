/* support.h: cmocka, seeded random numbers, and traces that are built in memory. */
#ifndef CAULK_TEST_SUPPORT_H
#define CAULK_TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "base/err.h"
#include "base/util.h"
#include "trace/reader.h"
#include "trace/writer.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* SplitMix64, so that a seed means the same on every machine. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    return random_next(seed) % limit;
}

/* A writer that is never flushed: its pending bytes are the whole file. */
static inline struct writer writer_in_memory(void)
{
    struct writer writer;
    struct err err;
    assert_int_equal(writer_init(&writer, "unused" TRACE_SUFFIX, &err), 0);
    return writer;
}

/* Parses a copy of the exact size, so that a sanitizer sees any read past the end. */
static inline int parse_copy(struct trace *trace, const void *bytes, size_t size, struct err *err)
{
    void *copy = memcpy(malloc(size ? size : 1), bytes, size);
    int result = trace_parse(trace, copy, size, "sample", err);
    free(copy);
    return result;
}

/* Frees the writer. */
static inline struct trace trace_written_by(struct writer *writer)
{
    struct trace trace;
    struct err err;
    if (parse_copy(&trace, writer->pending.at, writer->pending.count, &err)) fail_msg("%s", err.message);
    assert_int_equal(trace.unread_bytes, 0);
    writer_free(writer);
    return trace;
}

#endif
