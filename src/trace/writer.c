#include "trace/writer.h"

#include <errno.h>
#include <fcntl.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"
#include "trace/codec.h"

int writer_init(struct writer *writer, const char *path, struct err *err)
{
    *writer = (struct writer){0};
    size_t size = strlen(path) + 1;
    if (size > sizeof writer->path) return err_set(err, -ENAMETOOLONG, "the trace's path is too long");
    memcpy(writer->path, path, size);
    const unsigned char version[4] = {TRACE_VERSION};
    text_put(&writer->pending, TRACE_MAGIC);
    text_add(&writer->pending, version, sizeof version);
    return 0;
}

void writer_free(struct writer *writer)
{
    text_free(&writer->pending);
    map_free(&writer->strings);
}

uint64_t writer_bytes(struct writer *writer, const char *bytes, size_t size)
{
    if (!size) return 0;
    size = min_u64(size, TRACE_MAX_PAYLOAD);
    uint64_t *number = map_ensure(&writer->strings, hash_bytes(bytes, size));
    if (!number) {
        writer->pending.failed = true;
        return 0;
    }
    if (!*number) {
        *number = ++writer->string_count;
        codec_put_frame(&writer->pending, RECORD_STRING, bytes, size);
    }
    return *number;
}

uint64_t writer_string(struct writer *writer, const char *string)
{
    return string ? writer_bytes(writer, string, strlen(string)) : 0;
}

#define WRITER_DEFINE(number, tag, name, plural)                                                                       \
    void writer_##name(struct writer *writer, const struct rec_##name *record)                                         \
    {                                                                                                                  \
        _Static_assert(sizeof *record <= TRACE_MAX_FIELDS * sizeof(uint64_t), "too many fields");                      \
        codec_put_record(&writer->pending, RECORD_##tag, record, sizeof *record);                                      \
    }
TRACE_RECORDS(WRITER_DEFINE)

int writer_flush(struct writer *writer, struct err *err)
{
    struct text *pending = &writer->pending;
    if (pending->failed) return err_set(err, -ENOMEM, "out of memory while writing %s", writer->path);
    if (!pending->count) return 0;
    int flags = writer->size ? O_APPEND : O_CREAT | O_EXCL;
    int result = file_write(writer->path, flags, 0600, pending->at, pending->count, err);
    if (result) return result;
    writer->size += pending->count;
    text_cut(pending, 0);
    return 0;
}
