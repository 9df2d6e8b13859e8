#include "trace/reader.h"

#include <errno.h>

#include "base/err.h"
#include "base/file.h"
#include "base/text.h"
#include "base/util.h"
#include "trace/codec.h"

static bool add_record(struct trace *trace, const struct frame *frame)
{
    switch (frame->type) {
    case RECORD_STRING:
        return vec_add(&trace->strings, arena_copy(&trace->arena, (const char *)frame->payload, frame->size));
#define READ_RECORD(number, tag, name, plural)                                                                         \
    case RECORD_##tag: {                                                                                               \
        struct rec_##name record;                                                                                      \
        return codec_get_record(frame, &record, sizeof record) && vec_add(&trace->plural, record);                     \
    }
        TRACE_RECORDS(READ_RECORD)
#undef READ_RECORD
    default:
        return true; /* added by a later release, and safe to skip */
    }
}

static bool is_sound(const struct census *census)
{
    for (uint64_t i = 0; i < census->head.groups; i++)
        if (census->groups[i].parent > i) return false;
    for (uint64_t i = 0; i < census->head.links; i++)
        if (census->links[i].from >= census->head.groups || census->links[i].to >= census->head.groups) return false;
    return true;
}

static void gather_censuses(struct trace *trace)
{
    size_t groups = 0, links = 0, rows = 0;
    vec_each (head, &trace->closings) {
        if (head->groups > trace->groups.count - groups || head->links > trace->links.count - links ||
            head->rows > trace->rows.count - rows)
            return;
        struct census census = {
            .head = *head,
            .number = trace->censuses.count + 1,
            .groups = head->groups ? trace->groups.at + groups : NULL,
            .links = head->links ? trace->links.at + links : NULL,
            .rows = head->rows ? trace->rows.at + rows : NULL,
        };
        if (!is_sound(&census) || !vec_add(&trace->censuses, census)) return;
        groups += head->groups;
        links += head->links;
        rows += head->rows;
    }
}

static void drop_unsound_anatomies(struct trace *trace)
{
    size_t parts = 0, sound = 0;
    for (; sound < trace->anatomies.count && trace->anatomies.at[sound].parts <= trace->parts.count - parts; sound++)
        parts += trace->anatomies.at[sound].parts;
    trace->anatomies.count = sound;
}

const struct rec_part *trace_parts(const struct trace *trace, const struct rec_anatomy *anatomy)
{
    static const struct rec_part none;
    size_t before = 0;
    for (const struct rec_anatomy *earlier = trace->anatomies.at; earlier < anatomy; earlier++)
        before += earlier->parts;
    return anatomy->parts ? trace->parts.at + before : &none;
}

static int check_header(const unsigned char *bytes, size_t size, const char *name, struct err *err)
{
    size_t magic = strlen(TRACE_MAGIC);
    if (size && memcmp(bytes, TRACE_MAGIC, min_u64(size, magic)) != 0)
        return err_set(err, -EINVAL, "%s is not a caulk trace", name);
    if (size < TRACE_HEADER_SIZE) return 0;
    uint32_t version = 0;
    for (size_t i = TRACE_HEADER_SIZE; i-- > magic;) version = version << 8 | bytes[i];
    if (version != TRACE_VERSION)
        return err_set(err, -ENOTSUP, "%s has trace format %u, and this caulk reads format %d: upgrade caulk", name,
                       version, TRACE_VERSION);
    return 0;
}

int trace_parse(struct trace *trace, const void *bytes, size_t size, const char *name, struct err *err)
{
    *trace = (struct trace){0};
    int result = check_header(bytes, size, name, err);
    if (result) return result;
    size_t at = min_u64(size, TRACE_HEADER_SIZE);
    while (at < size) {
        struct frame frame;
        size_t taken = codec_get_frame((const unsigned char *)bytes + at, size - at, &frame);
        if (!taken || !add_record(trace, &frame)) break;
        at += taken;
        if (trace->groups.count > TRACE_MAX_GROUPS) {
            trace_free(trace);
            return err_set(err, -EFBIG, "%s has more than the limit of %d census groups", name, TRACE_MAX_GROUPS);
        }
    }
    trace->unread_bytes = size - at;
    if (trace->processes.count) trace->process = *vec_last(&trace->processes);
    gather_censuses(trace);
    drop_unsound_anatomies(trace);
    return 0;
}

int trace_load(struct trace *trace, const char *path, struct err *err)
{
    struct text file = {0};
    int result = file_read(path, TRACE_MAX_FILE_SIZE, &file, err);
    if (!result) result = trace_parse(trace, text_str(&file), file.count, path, err);
    text_free(&file);
    return result;
}

void trace_free(struct trace *trace)
{
#define FREE_RECORDS(number, tag, name, plural) vec_free(&trace->plural);
    TRACE_RECORDS(FREE_RECORDS)
#undef FREE_RECORDS
    vec_free(&trace->strings);
    vec_free(&trace->censuses);
    arena_free(&trace->arena);
}

const char *trace_string(const struct trace *trace, uint64_t number)
{
    return number && number <= trace->strings.count ? trace->strings.at[number - 1] : "";
}

const struct rec_site *trace_site(const struct trace *trace, uint64_t number)
{
    static const struct rec_site none;
    return number && number <= trace->sites.count ? &trace->sites.at[number - 1] : &none;
}

const char *trace_source(const struct trace *trace, uint64_t file)
{
    vec_each (source, &trace->sources)
        if (source->file == file) return trace_string(trace, source->text);
    return NULL;
}
