#include "trace/reader.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>

#include "base/err.h"
#include "base/file.h"
#include "base/map.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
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
    static const struct rec_group no_groups;
    static const struct rec_link no_links;
    static const struct rec_row no_rows;
    size_t groups = 0, links = 0, rows = 0;
    vec_each (head, &trace->closings) {
        if (head->groups > trace->groups.count - groups || head->links > trace->links.count - links ||
            head->rows > trace->rows.count - rows)
            return;
        struct census census = {
            .head = *head,
            .number = trace->censuses.count + 1,
            .groups = head->groups ? trace->groups.at + groups : &no_groups,
            .links = head->links ? trace->links.at + links : &no_links,
            .rows = head->rows ? trace->rows.at + rows : &no_rows,
        };
        if (!is_sound(&census) || !vec_add(&trace->censuses, census)) return;
        groups += head->groups;
        links += head->links;
        rows += head->rows;
    }
}

static void gather_anatomies(struct trace *trace)
{
    size_t parts = 0;
    vec_each (anatomy, &trace->anatomies) {
        if (anatomy->parts > trace->parts.count - parts || !vec_add(&trace->first_parts, parts)) break;
        parts += anatomy->parts;
    }
    trace->anatomies.count = trace->first_parts.count;
}

/* PyTorch does not report what empty_cache() gives back, so after that too little seems to lie outside it. Frameworks
 * call it as they clean up after a failure. */
static bool is_stale(const struct rec_device *now, const struct rec_device *before)
{
    bool has_less_outside =
        now->driver_process && now->driver_process + before->reserved < before->driver_process + now->reserved;
    return now->driver_used < now->reserved || (before->failures > before->hidden_failures && has_less_outside);
}

const struct rec_device *trace_driver_reading(const struct trace *trace, uint64_t device)
{
    static const struct rec_device none;
    const struct rec_device *latest = &none;
    vec_each (record, &trace->devices)
        if (record->device == device && record->driver_total && (latest == &none || !is_stale(record, latest)))
            latest = record;
    return latest;
}

const struct rec_part *trace_parts(const struct trace *trace, const struct rec_anatomy *anatomy)
{
    static const struct rec_part none;
    return anatomy->parts ? trace->parts.at + trace->first_parts.at[anatomy - trace->anatomies.at] : &none;
}

static void hide_in_string(struct trace *trace, struct secrets *secrets, uint64_t number, bool is_source)
{
    struct text hidden = {0};
    if ((is_source ? secrets_hide_in_source : secrets_hide)(secrets, trace_string(trace, number), &hidden))
        trace->strings.at[number - 1] = arena_take(&trace->arena, &hidden);
}

static void hide_in_source(struct trace *trace, struct secrets *secrets, uint64_t number, struct map *done)
{
    if (!number || map_get(done, number)) return;
    map_put(done, number, 1);
    hide_in_string(trace, secrets, number, true);
}

/* Not every writer has left them out. The command and the sources come first, because they teach the values. */
static void hide_secrets(struct trace *trace)
{
    struct secrets secrets = {0};
    struct map sources = {0};
    secrets_learn_process(&secrets);
    hide_in_string(trace, &secrets, trace->process.command, false);
    vec_each (source, &trace->sources) hide_in_source(trace, &secrets, source->text, &sources);
    vec_each (excerpt, &trace->excerpts) hide_in_source(trace, &secrets, excerpt->text, &sources);
    for (uint64_t number = 1; number <= trace->strings.count; number++)
        if (!map_get(&sources, number)) hide_in_string(trace, &secrets, number, false);
    map_free(&sources);
    secrets_free(&secrets);
}

static int check_header(const unsigned char *bytes, size_t size, const char *name, struct err *err)
{
    size_t magic = strlen(TRACE_MAGIC);
    if (size && memcmp(bytes, TRACE_MAGIC, min_u64(size, magic)) != 0)
        return err_set(err, -EINVAL, "%s is not a caulk trace%s", name,
                       *bytes == '{' ? "; of the commands, only `caulk diff` reads a JSON report" : "");
    if (size < TRACE_HEADER_SIZE) return 0;
    uint32_t version = 0;
    for (size_t i = TRACE_HEADER_SIZE; i-- > magic;) version = version << 8 | bytes[i];
    if (version != TRACE_VERSION)
        return err_set(err, -ENOTSUP, "%s has trace format %u, and this caulk reads format %d: upgrade caulk", name,
                       version, TRACE_VERSION);
    return 0;
}

struct scan {
    struct trace *trace; /* NULL only counts */
    const char *name;
    bool is_past_header, is_damaged;
    size_t dropped_bytes;
    struct trace_tally tally;
};

/* Takes the whole records at the start of the bytes, and adds their size to *at. */
static int take_records(struct scan *scan, const unsigned char *bytes, size_t size, size_t *at, struct err *err)
{
    if (!scan->is_past_header) {
        int result = check_header(bytes, size, scan->name, err);
        if (result || size < TRACE_HEADER_SIZE) return result;
        scan->is_past_header = true;
        *at = TRACE_HEADER_SIZE;
    }
    struct frame frame;
    for (size_t taken; (taken = codec_get_frame(bytes + *at, size - *at, &frame)); *at += taken) {
        tally_add(&scan->tally, frame.type);
        struct tally_excess excess = tally_exceeds(&scan->tally, 100);
        if (excess.what)
            return err_set(err, -EFBIG, "%s has more than the limit of %s %s", scan->name, units_count(excess.limit).s,
                           excess.what);
        scan->is_damaged = scan->trace && !add_record(scan->trace, &frame);
        if (scan->is_damaged) break;
    }
    return 0;
}

static int finish(const struct scan *scan, size_t left, int result)
{
    struct trace *trace = scan->trace;
    if (!trace) return result;
    if (result) {
        trace_free(trace);
        return result;
    }
    trace->unread_bytes = scan->is_past_header ? scan->dropped_bytes + left : 0;
    if (trace->processes.count) trace->process = *vec_last(&trace->processes);
    hide_secrets(trace);
    gather_censuses(trace);
    gather_anatomies(trace);
    return 0;
}

int trace_parse(struct trace *trace, const void *bytes, size_t size, const char *name, struct err *err)
{
    *trace = (struct trace){0};
    struct scan scan = {.trace = trace, .name = name};
    size_t at = 0;
    int result = take_records(&scan, bytes, size, &at, err);
    return finish(&scan, size - at, result);
}

static int take_piece(struct text *held, void *context, struct err *err)
{
    struct scan *scan = context;
    size_t at = 0;
    int result = scan->is_damaged ? 0 : take_records(scan, (unsigned char *)held->at, held->count, &at, err);
    size_t left = held->count - at;
    /* No record is so long that more of it could still come. */
    if (left > 2 * (size_t)TRACE_MAX_PAYLOAD) scan->is_damaged = true;
    if (scan->is_damaged) {
        scan->dropped_bytes += left;
        left = 0;
    }
    if (at) memmove(held->at, held->at + at, left);
    text_cut(held, left);
    return result;
}

static int scan_file(struct trace *trace, const char *path, struct err *err)
{
    if (trace) *trace = (struct trace){0};
    struct scan scan = {.trace = trace, .name = path};
    struct text held = {0};
    int result = file_scan(path, TRACE_MAX_FILE_SIZE, &held, take_piece, &scan, err);
    result = finish(&scan, held.count, result);
    text_free(&held);
    return result;
}

int trace_load(struct trace *trace, const char *path, struct err *err)
{
    /* A record of seven bytes can take hundreds in memory, so a large file is checked before any is kept. */
    struct stat status;
    bool is_file = !stat(path, &status) && S_ISREG(status.st_mode);
    int result = is_file && status.st_size > (off_t)MB ? scan_file(NULL, path, err) : 0;
    if (!result) result = scan_file(trace, path, err);
    if (result || !trace->unread_bytes || !is_file || time(NULL) - status.st_mtime > 1) return result;
    /* Its process may have been in the middle of a write. */
    trace_free(trace);
    nanosleep(&(struct timespec){0, 10000000}, NULL);
    return scan_file(trace, path, err);
}

void trace_free(struct trace *trace)
{
#define FREE_RECORDS(number, tag, name, plural) vec_free(&trace->plural);
    TRACE_RECORDS(FREE_RECORDS)
#undef FREE_RECORDS
    vec_free(&trace->strings);
    vec_free(&trace->censuses);
    vec_free(&trace->first_parts);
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
