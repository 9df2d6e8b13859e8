#include "trace/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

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
    text_free(&writer->plain);
    text_free(&writer->hidden);
    map_free(&writer->strings);
    secrets_free(&writer->secrets);
}

static void put_string(struct writer *writer, const char *bytes, size_t size, secrets_hider *hide)
{
    text_cut(&writer->plain, 0);
    text_cut(&writer->hidden, 0);
    text_add(&writer->plain, bytes, size);
    secrets_learn_process(&writer->secrets);
    bool had_secret = hide(&writer->secrets, text_str(&writer->plain), &writer->hidden);
    const struct text *string = had_secret ? &writer->hidden : &writer->plain;
    if (string->failed || writer->secrets.values.failed) writer->pending.failed = true;
    tally_add(&writer->tally, RECORD_STRING);
    codec_put_frame(&writer->pending, RECORD_STRING, string->at, min_u64(string->count, TRACE_MAX_PAYLOAD));
}

static uint64_t number_string(struct writer *writer, const char *bytes, size_t size, secrets_hider *hide)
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
        put_string(writer, bytes, size, hide);
    }
    return *number;
}

uint64_t writer_bytes(struct writer *writer, const char *bytes, size_t size)
{
    return number_string(writer, bytes, size, secrets_hide);
}

uint64_t writer_python(struct writer *writer, const char *source)
{
    return number_string(writer, source, strlen(source), secrets_hide_in_source);
}

uint64_t writer_string(struct writer *writer, const char *string)
{
    return string ? writer_bytes(writer, string, strlen(string)) : 0;
}

static void put_record(struct writer *writer, unsigned type, const void *record, size_t size)
{
    if (type == RECORD_SAMPLE) writer->interim.tick = 0;
    if (type == RECORD_END) writer->has_ended = true;
    tally_add(&writer->tally, type);
    codec_put_record(&writer->pending, type, record, size);
}

#define WRITER_DEFINE(number, tag, name, plural)                                                                       \
    void writer_##name(struct writer *writer, const struct rec_##name *record)                                         \
    {                                                                                                                  \
        _Static_assert(sizeof *record <= TRACE_MAX_FIELDS * sizeof(uint64_t), "too many fields");                      \
        put_record(writer, RECORD_##tag, record, sizeof *record);                                                      \
    }
TRACE_RECORDS(WRITER_DEFINE)

void writer_interim(struct writer *writer, const struct rec_sample *sample)
{
    writer->interim = *sample;
}

bool writer_is_full(const struct writer *writer)
{
    enum { PERCENTAGE = 90 };
    return writer->size > TRACE_MAX_FILE_SIZE / 100 * PERCENTAGE || tally_exceeds(&writer->tally, PERCENTAGE).what;
}

/* Padding covers what is left of a longer tail, so that one write takes the file from whole to whole. */
static void put_tail(struct writer *writer)
{
    enum { EMPTY_FRAME = 6 };
    static const char zeros[127];
    struct text *pending = &writer->pending;
    if (writer->interim.tick) codec_put_record(pending, RECORD_SAMPLE, &writer->interim, sizeof writer->interim);
    for (uint64_t gap; !pending->failed && (gap = excess(writer->extent, writer->size + pending->count));)
        codec_put_frame(pending, RECORD_PADDING, zeros, min_u64(excess(gap, EMPTY_FRAME), sizeof zeros));
}

/* This needs neither a descriptor nor a free block. A limit on the file's size may forbid the one more byte. */
static void tear(struct writer *writer)
{
    if (truncate(writer->path, (off_t)writer->size + 1)) (void)!truncate(writer->path, (off_t)writer->size - 1);
}

int writer_flush(struct writer *writer, struct err *err)
{
    struct text *pending = &writer->pending;
    size_t lasting = pending->count;
    put_tail(writer);
    int result = 0, flags = writer->size ? O_NOFOLLOW : O_CREAT | O_EXCL;
    if (pending->failed)
        result = err_set(err, -ENOMEM, "out of memory while writing %s", writer->path);
    else if (pending->count)
        result = file_write_at(writer->path, flags, 0600, writer->size, pending->at, pending->count, err);
    writer->extent = writer->size + pending->count;
    if (result && writer->size) tear(writer);
    if (!result) writer->size += lasting;
    text_cut(pending, result ? lasting : 0);
    return result;
}
