#include "report/report.h"

#include <math.h>

#include "base/json.h"
#include "base/util.h"
#include "report/report_peak.h"
#include "report/report_simulation.h"
#include "report/report_snapshot.h"

static void put_line(struct json *json, const struct location *at)
{
    json_string(json, "file", at->file);
    json_count(json, "line", at->line);
    json_string(json, "code", at->code);
    json_string(json, "function", at->function && at->function[0] ? at->function : NULL);
}

static void put_location(struct json *json, const char *key, const struct location *at)
{
    if (!at->file) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '{');
    put_line(json, at);
    json_close(json, '}');
}

static void put_library_line(struct json *json, const char *key, const struct library_line *in)
{
    if (!in->at.file) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '{');
    json_string(json, "package", in->package);
    json_string(json, "version", in->version[0] ? in->version : NULL);
    put_line(json, &in->at);
    json_string(json, "module_file", in->name);
    json_close(json, '}');
}

static void put_process(struct json *json, const struct process *process)
{
    json_open(json, "process", '{');
    json_count_if(json, "pid", process->pid, process->pid);
    json_string(json, "role", process->role);
    json_count_if(json, "rank", process->rank >= 0, (uint64_t)process->rank);
    json_count_if(json, "worker", process->worker >= 0, (uint64_t)process->worker);
    json_string(json, "host", process->host);
    json_close(json, '}');
}

void report_finding_json(const struct finding *finding, struct json *json)
{
    json_string(json, "severity", report_severity(finding->severity));
    json_string(json, "cause", cause_name(finding->cause));
    json_string(json, "title", finding->title);
    json_string(json, "device", finding->device);
    json_count(json, "bytes", finding->bytes);
    json_rounded(json, "bytes_per_step", finding->bytes_per_step);
    json_open(json, "holders", '[');
    for (size_t i = 0; i < finding->holder_count; i++) json_string(json, NULL, finding->holders[i]);
    json_close(json, ']');
    put_location(json, "kept_at", &finding->kept_at);
    put_library_line(json, "kept_in", &finding->kept_in);
    put_location(json, "allocated_at", &finding->allocated_at);
    json_string(json, "fix", finding->fix);
    json_bool(json, "accepted", finding->is_accepted);
    json_string(json, "acceptance", finding->acceptance);
}

static void put_finding(struct json *json, const struct finding *finding)
{
    json_open(json, NULL, '{');
    report_finding_json(finding, json);
    json_bool(json, "kept_at_inferred", finding->line_is_inferred);
    json_open(json, "details", '[');
    for (size_t i = 0; i < finding->fact_count; i++) json_string(json, NULL, finding->facts[i].text);
    json_close(json, ']');
    put_process(json, &finding->process);
    json_count(json, "process_count", max_u64(finding->process_count, 1));
    json_close(json, '}');
}

static void put_member(struct json *json, const struct diagnosis *member)
{
    json_open(json, NULL, '{');
    put_process(json, &member->process);
    json_string(json, "verdict", verdict_name(member->verdict));
    json_string(json, "ended", ending_name(member->ended));
    json_count(json, "steps", member->steps);
    json_count(json, "resident_bytes", member->growth.resident);
    json_count(json, "private_bytes", member->growth.private_bytes);
    json_count(json, "proportional_bytes", member->growth.proportional_bytes);
    json_close(json, '}');
}

static void put_devices(struct json *json, const struct diagnosis *diagnosis)
{
    json_open(json, "devices", '[');
    vec_each (device, &diagnosis->devices) {
        bool has_totals = !device->is_unreported || device->is_counted;
        json_open(json, NULL, '{');
        json_string(json, "device", device->name);
        json_count(json, "pid", device->pid);
        json_string(json, "source", !device->is_unreported ? "reports" : device->is_counted ? "counters" : "censuses");
        json_count(json, "allocated", device->allocated);
        json_count(json, "peak_allocated", device->peak_allocated);
        json_count_if(json, "reserved", has_totals, device->reserved);
        json_count_if(json, "peak_reserved", has_totals, device->peak_reserved);
        json_count_if(json, "driver_process", device->driver_process, device->driver_process);
        json_count_if(json, "driver_used", device->driver_used, device->driver_used);
        json_count_if(json, "driver_total", device->driver_total, device->driver_total);
        json_count_if(json, "failures", !device->is_unreported, device->failures);
        json_count_if(json, "pinned_host", device->pinned_host, device->pinned_host);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_settings(struct json *json, const char *key, const struct settings *settings, bool are_packages)
{
    json_open(json, key, '{');
    vec_each (setting, settings)
        if ((setting->knob == KNOB_PACKAGE) == are_packages && settings_shows(settings, setting))
            json_string(json, setting->name, setting->value);
    json_close(json, '}');
}

static void put_memories(struct json *json, const struct diagnosis *diagnosis)
{
    json_open(json, "memories", '[');
    vec_each (memory, &diagnosis->memories) {
        json_open(json, NULL, '{');
        json_string(json, "memory", memory->name);
        json_string(json, "verdict", verdict_name(memory->verdict));
        json_rounded(json, "bytes_per_step", memory->bytes_per_step);
        json_count(json, "in_use", memory->in_use);
        json_count(json, "peak", memory->peak);
        json_count_if(json, "limit", memory->limit, memory->limit);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_failure(struct json *json, const struct snapshot_facts *facts)
{
    static const char *const reasons[] = {
        [FAILURE_FULL] = "full", [FAILURE_FRAGMENTED] = "fragmented", [FAILURE_LIMITED] = "limited"};
    const struct failed_request *failure = &facts->is.failure;
    if (!facts->is.actions[ACTION_OOM]) {
        json_null(json, "oom");
        return;
    }
    json_open(json, "oom", '{');
    json_count(json, "count", facts->is.actions[ACTION_OOM]);
    json_count(json, "event", failure->position);
    json_string(json, "reason", reasons[facts->failure_reason]);
    json_bool(json, "survived", failure->is_survived);
    put_location(json, "requested_at", &facts->failed_at);
    json_count(json, "request_bytes", failure->event.bytes);
    json_count(json, "in_use_bytes", failure->event.in_use);
    json_count(json, "reserved_bytes", failure->event.reserved);
    json_count(json, "cached_bytes", failure->cached);
    json_count(json, "device_free_bytes", failure->event.device_free);
    json_close(json, '}');
}

static void put_allocating_lines(struct json *json, const struct snapshot_facts *facts)
{
    json_open(json, "lines", '[');
    for (const struct allocating_line *line = facts->lines; line < facts->lines + facts->is.lines.count; line++) {
        json_open(json, NULL, '{');
        put_location(json, "allocated_at", &line->at);
        if (!line->at.file) json_string(json, "description", line->at.function);
        json_count_if(json, "total_bytes", snapshot_has_history(&facts->is), line->bytes.total);
        json_count_if(json, "peak_bytes", snapshot_has_history(&facts->is), line->bytes.at_peak);
        json_count(json, "held_bytes", line->bytes.held);
        if (facts->is.actions[ACTION_OOM]) json_count(json, "oom_bytes", line->bytes.at_failure);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_snapshot_totals(struct json *json, const struct snapshot *is)
{
    json_count(json, "segments", is->reserve.segments);
    json_count(json, "reserved_bytes", is->reserve.reserved);
    json_count(json, "allocated_bytes", is->reserve.allocated);
    json_count(json, "requested_bytes", is->reserve.requested);
    json_count_if(json, "peak_bytes", snapshot_has_history(is), is->peak_bytes);
}

static void put_snapshot_device(struct json *json, const struct diagnosis *device)
{
    const struct snapshot *is = &device->snapshot->is;
    json_open(json, NULL, '{');
    json_count(json, "device", is->device - SNAPSHOT_FIRST_DEVICE);
    json_string(json, "verdict", verdict_name(device->verdict));
    json_count(json, "steps", device->steps);
    put_snapshot_totals(json, is);
    json_count(json, "trace_events", is->events.count);
    json_count_if(json, "start_bytes", snapshot_has_history(is), is->start_bytes);
    json_count_if(json, "peak_event", snapshot_has_history(is), is->peak_event);
    json_open(json, "free", '{');
    json_count(json, "in_whole_segments_bytes", is->reserve.free_in_whole);
    json_count(json, "in_split_segments_bytes", is->reserve.free_in_split);
    json_count(json, "largest_block_bytes", is->reserve.largest_free);
    json_count(json, "releasable_bytes", is->reserve.releasable);
    json_count(json, "awaiting_bytes", is->reserve.awaiting_free);
    json_close(json, '}');
    put_failure(json, device->snapshot);
    put_allocating_lines(json, device->snapshot);
    json_close(json, '}');
}

static void put_snapshot(struct json *json, const struct diagnosis *diagnosis)
{
    struct snapshot sum = {0};
    vec_each (device, &diagnosis->members) {
        const struct snapshot *is = &device->snapshot->is;
        sum.reserve.segments += is->reserve.segments;
        sum.reserve.reserved += is->reserve.reserved;
        sum.reserve.allocated += is->reserve.allocated;
        sum.reserve.requested += is->reserve.requested;
        sum.peak_bytes = max_u64(sum.peak_bytes, device->growth.peak_in_use);
        for (size_t i = 0; i < BLOCK_STATE_COUNT; i++) sum.reserve.blocks[i] += is->reserve.blocks[i];
        for (size_t i = 0; i < ACTION_COUNT; i++) sum.actions[i] += is->actions[i];
    }
    json_open(json, "snapshot", '{');
    put_snapshot_totals(json, &sum);
    json_open(json, "blocks_by_state", '{');
    for (enum block_state state = 0; state < BLOCK_STATE_COUNT; state++)
        if (sum.reserve.blocks[state]) json_count(json, block_state_name(state), sum.reserve.blocks[state]);
    json_close(json, '}');
    json_open(json, "events_by_action", '{');
    for (enum allocator_action action = 0; action < ACTION_COUNT; action++)
        if (sum.actions[action]) json_count(json, action_name(action), sum.actions[action]);
    json_close(json, '}');
    json_open(json, "devices", '[');
    vec_each (device, &diagnosis->members)
        if (device->snapshot->is.device) put_snapshot_device(json, device);
    json_close(json, ']');
    json_close(json, '}');
}

struct highest report_highest(const struct diagnosis *diagnosis)
{
    struct highest all = diagnosis->growth.highest;
    vec_each (member, &diagnosis->members) {
        const struct highest *one = &member->growth.highest;
        all = (struct highest){max_u64(all.in_use, one->in_use), max_u64(all.tensors, one->tensors),
                               all.has_heaps || one->has_heaps, .by_kernel = max_u64(all.by_kernel, one->by_kernel)};
    }
    return all;
}

void report_json(const struct diagnosis *diagnosis, struct text *out)
{
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_int(&json, "schema", 1);
    json_string(&json, "verdict", verdict_name(diagnosis->verdict));
    json_string(&json, "reason", diagnosis->reason);
    json_string(&json, "ended", ending_name(diagnosis->ended));
    json_count(&json, "steps", diagnosis->steps);
    json_string(&json, "step_unit", diagnosis->steps ? diagnosis->step_unit : NULL);
    json_open(&json, "growth", '{');
    json_rounded(&json, "bytes_per_step", diagnosis->growth.bytes_per_step);
    json_rounded(&json, "unexplained_per_step", diagnosis->growth.unexplained_per_step);
    json_rounded(&json, "resident_per_step", diagnosis->growth.resident_per_step);
    double requests = diagnosis->growth.requests_per_step;
    json_count_if(&json, "bytes_per_request", requests > 0,
                  requests > 0 ? to_u64(round(diagnosis->growth.bytes_per_step / requests)) : 0);
    json_close(&json, '}');
    json_count(&json, "peak_bytes", diagnosis->growth.peak_in_use);
    struct highest highest = report_highest(diagnosis);
    json_open(&json, "highest", '{');
    json_count(&json, "in_use_bytes", highest.in_use);
    json_count(&json, "tensor_bytes", highest.tensors);
    json_close(&json, '}');
    json_open(&json, "blind_spots", '[');
    vec_each (spot, &diagnosis->blind_spots) json_string(&json, NULL, *spot);
    if (diagnosis->snapshot) report_snapshot_blind_spots(diagnosis, &json);
    json_close(&json, ']');
    json_open(&json, "findings", '[');
    vec_each (finding, &diagnosis->findings) put_finding(&json, finding);
    json_close(&json, ']');
    json_open(&json, "processes", '[');
    vec_each (member, &diagnosis->members)
        if (!member->snapshot) put_member(&json, member);
    json_close(&json, ']');
    put_memories(&json, diagnosis);
    put_devices(&json, diagnosis);
    put_settings(&json, "settings", &diagnosis->settings, false);
    put_settings(&json, "packages", &diagnosis->settings, true);
    json_string(&json, "activity", activity_name(diagnosis->activity));
    report_peak_json(diagnosis, &json);
    report_simulation_json(diagnosis, &json);
    if (diagnosis->snapshot) put_snapshot(&json, diagnosis);
    json_close(&json, '}');
}
