/* perfetto.c: which tracks and events a process becomes. Times are the wall clock's, so that processes line up. */
#include <math.h>

#include "base/map.h"
#include "base/util.h"
#include "report/export/export.h"
#include "report/export/labels.h"
#include "report/export/tracks.h"
#include "report/report.h"

enum { LINUX_PID_LIMIT = 1 << 22 };

struct perfetto {
    struct tracks tracks;
    struct map pids; /* those in use */
};

/* One process while it is written. */
struct page {
    struct tracks *tracks;
    const struct trace *trace;
    uint64_t process;
    struct map by_name; /* its tracks, each made on first use so that none is empty */
    uint64_t last_us;
    struct arena arena;
};

static uint64_t wall_time(struct page *page, uint64_t time_us)
{
    page->last_us = max_u64(page->last_us, time_us);
    return page->trace->process.started_us + time_us;
}

static void count(struct page *page, const char *name, enum track_unit unit, uint64_t time_us, uint64_t value)
{
    uint64_t *track = map_ensure(&page->by_name, hash_string(name));
    if (!*track) *track = tracks_counter(page->tracks, page->process, name, unit);
    tracks_value(page->tracks, *track, wall_time(page, time_us), value);
}

static void mark(struct page *page, const char *timeline, uint64_t time_us, const char *name)
{
    uint64_t *track = map_ensure(&page->by_name, hash_string(timeline));
    if (!*track) *track = tracks_timeline(page->tracks, page->process, timeline);
    tracks_event(page->tracks, *track, wall_time(page, time_us), TRACK_INSTANT, name);
}

static void note_line(struct page *page, const char *key, const char *file, uint64_t line)
{
    if (file && file[0]) tracks_string(page->tracks, key, line_name(&page->arena, file, line));
}

static void note_site(struct page *page, uint64_t number)
{
    const struct rec_site *site = trace_site(page->trace, number);
    note_line(page, "at", trace_string(page->trace, site->file ? site->file : site->library_file),
              site->file ? site->line : site->library_line);
}

static void put_samples(struct page *page)
{
    vec_each (sample, &page->trace->samples) {
        uint64_t now = sample->time_us;
        count(page, "tensor floor", TRACK_BYTES, now, sample->tensor_low);
        count(page, "tensor peak", TRACK_BYTES, now, sample->tensor_peak);
        count(page, "graph nodes", TRACK_COUNT, now, sample->nodes_low);
        if (rec_sample_in_use(sample)) count(page, "in use", TRACK_BYTES, now, rec_sample_in_use(sample));
        if (sample->resident) count(page, "resident", TRACK_BYTES, now, sample->resident);
        count(page, label_clock(&page->arena, sample->clock), TRACK_COUNT, now, sample->step);
    }
}

static void count_on_device(struct page *page, const struct rec_device *device, const char *what, uint64_t bytes)
{
    const char *name = arena_printf(&page->arena, "%s %s", device_name(&page->arena, device->device), what);
    count(page, name, TRACK_BYTES, device->time_us, bytes);
}

static void put_devices(struct page *page)
{
    vec_each (device, &page->trace->devices) {
        count_on_device(page, device, "allocated", device->allocated);
        if (device->source != SOURCE_CENSUSES) count_on_device(page, device, "reserved", device->reserved);
        if (device->driver_process) count_on_device(page, device, "driver", device->driver_process);
        if (device->pinned_host) count(page, "pinned host", TRACK_BYTES, device->time_us, device->pinned_host);
    }
}

static void put_censuses(struct page *page)
{
    vec_each (census, &page->trace->censuses) {
        const struct rec_census *head = &census->head;
        tracks_string(page->tracks, "kind", label_census_kind(head->kind));
        tracks_number(page->tracks, "step", (int64_t)head->step);
        tracks_number(page->tracks, "tensor_bytes", (int64_t)head->tensor_bytes);
        tracks_number(page->tracks, "graph_nodes", (int64_t)head->nodes);
        tracks_number(page->tracks, "objects", (int64_t)head->objects);
        tracks_number(page->tracks, "cost_us", (int64_t)head->cost_us);
        note_site(page, head->site);
        mark(page, "censuses", head->time_us, "census");
    }
}

static void mark_failure(struct page *page, uint64_t time_us, uint64_t device, uint64_t requested, uint64_t allocated)
{
    tracks_string(page->tracks, "device", device_name(&page->arena, device));
    if (requested) tracks_number(page->tracks, "requested_bytes", (int64_t)requested);
    tracks_number(page->tracks, "allocated_bytes", (int64_t)allocated);
    mark(page, "events", time_us, "out of memory");
}

/* This and the next return whether they found any. */
static bool put_failures_from_anatomies(struct page *page)
{
    bool found = false;
    vec_each (anatomy, &page->trace->anatomies) {
        if (anatomy->kind != ANATOMY_OUT_OF_MEMORY) continue;
        tracks_number(page->tracks, "step", (int64_t)anatomy->step);
        note_site(page, anatomy->site);
        mark_failure(page, export_anatomy_time(page->trace, anatomy), anatomy->device, anatomy->requested,
                     anatomy->bytes);
        found = true;
    }
    return found;
}

static bool put_failures_from_devices(struct page *page)
{
    struct map seen = {0};
    bool found = false;
    vec_each (device, &page->trace->devices) {
        uint64_t *failures = map_ensure(&seen, hash_mix(0, device->device));
        if (device->failures <= *failures) continue;
        *failures = device->failures;
        mark_failure(page, device->time_us, device->device, device->failed_request, device->failed_allocated);
        found = true;
    }
    map_free(&seen);
    return found;
}

/* One failure can be on record in three ways. The most telling is used, so that it is marked once. */
static void put_failures(struct page *page, const struct diagnosis *diagnosis)
{
    if (!put_failures_from_anatomies(page) && !put_failures_from_devices(page) &&
        diagnosis->ended == ENDED_OUT_OF_MEMORY)
        mark(page, "events", page->last_us, "out of memory");
}

static void put_ending(struct page *page, const struct diagnosis *diagnosis)
{
    tracks_string(page->tracks, "verdict", verdict_name(diagnosis->verdict));
    tracks_string(page->tracks, "ended", ending_name(diagnosis->ended));
    tracks_string(page->tracks, "exception", diagnosis->exception);
    mark(page, "events", page->last_us, "last record");
}

/* A slice over the whole run on a track of its own, where the title can be read like a caption. */
static void put_finding(struct page *page, const struct finding *finding)
{
    struct tracks *tracks = page->tracks;
    const char *name =
        arena_printf(&page->arena, "%s[%s]", report_severity(finding->severity), cause_name(finding->cause));
    uint64_t track = tracks_timeline(tracks, page->process, name);
    struct text holders = {0};
    for (size_t i = 0; i < finding->holder_count; i++)
        text_printf(&holders, "%s%s", i ? ", " : "", finding->holders[i]);
    tracks_string(tracks, "device", finding->device);
    tracks_number(tracks, "bytes", (int64_t)finding->bytes);
    tracks_number(tracks, "bytes_per_step", llround(fmin(finding->bytes_per_step, 1e18)));
    tracks_string(tracks, "holders", arena_take(&page->arena, &holders));
    note_line(page, "kept_at", finding->kept_at.file, finding->kept_at.line);
    note_line(page, "allocated_at", finding->allocated_at.file, finding->allocated_at.line);
    tracks_string(tracks, "fix", finding->fix);
    tracks_event(tracks, track, wall_time(page, 0), TRACK_BEGIN, finding->title);
    tracks_event(tracks, track, wall_time(page, page->last_us), TRACK_END, NULL);
}

/* Hosts and containers repeat pids. A repeat gets a number that no real process has. */
static uint32_t distinct_pid(struct map *pids, uint64_t pid)
{
    if (!pid || pid >= LINUX_PID_LIMIT || map_find(pids, pid)) pid = LINUX_PID_LIMIT + pids->count;
    (void)map_put(pids, pid, 1);
    return (uint32_t)pid;
}

static void put_records(struct page *page, const struct diagnosis *diagnosis)
{
    const struct trace *trace = page->trace;
    tracks_string(page->tracks, "command", trace_string(trace, trace->process.command));
    tracks_string(page->tracks, "python", trace_string(trace, trace->process.python));
    tracks_string(page->tracks, "torch", trace_string(trace, trace->process.torch));
    mark(page, "events", 0, "start");
    put_samples(page);
    put_devices(page);
    put_censuses(page);
    put_failures(page, diagnosis);
}

/* A snapshot has the totals after every event, which say more than the samples that were taken from them. */
static void put_history(struct page *page, const struct snapshot *snapshot)
{
    struct allocator_event before = {.in_use = snapshot->start_bytes, .reserved = snapshot->start_reserved};
    uint64_t now = 0;
    count(page, "in use", TRACK_BYTES, now, before.in_use);
    count(page, "reserved", TRACK_BYTES, now, before.reserved);
    vec_each (event, &snapshot->events) {
        now++;
        if (event->in_use != before.in_use) count(page, "in use", TRACK_BYTES, now, event->in_use);
        if (event->reserved != before.reserved) count(page, "reserved", TRACK_BYTES, now, event->reserved);
        before = *event;
        if (event->action != ACTION_OOM) continue;
        note_site(page, event->site);
        tracks_number(page->tracks, "device_free_bytes", (int64_t)event->device_free);
        mark_failure(page, now, snapshot->device, event->bytes, event->in_use);
    }
}

static void add_process(void *state, const struct trace *trace, const struct rec_end *launcher)
{
    struct perfetto *perfetto = state;
    struct page page = {.tracks = &perfetto->tracks, .trace = trace};
    struct diagnosis diagnosis;
    diagnosis_of_process(&diagnosis, trace, launcher);
    page.process = tracks_process(page.tracks, distinct_pid(&perfetto->pids, trace->process.pid),
                                  label_process(&page.arena, trace));
    if (trace->snapshot)
        put_history(&page, trace->snapshot);
    else
        put_records(&page, &diagnosis);
    put_ending(&page, &diagnosis);
    vec_each (finding, &diagnosis.findings) put_finding(&page, finding);
    diagnosis_free(&diagnosis);
    map_free(&page.by_name);
    arena_free(&page.arena);
}

int export_perfetto(const struct traces *traces, struct text *out, struct err *err)
{
    struct perfetto perfetto = {.tracks.out = out};
    int result = export_visit(traces, add_process, &perfetto, err);
    map_free(&perfetto.pids);
    return result;
}
