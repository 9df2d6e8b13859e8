#include "report/report.h"

#include <math.h>

#include "base/json.h"
#include "base/util.h"
#include "report/report_devices.h"
#include "report/report_peak.h"

static void put_rate(struct json *json, const char *key, double rate)
{
    json_int(json, key, llround(fmin(rate, 1e18)));
}

static void put_optional(struct json *json, const char *key, int64_t number)
{
    if (number < 0)
        json_string(json, key, NULL);
    else
        json_int(json, key, number);
}

static void put_location(struct json *json, const char *key, const struct location *at)
{
    if (!at->file) {
        json_string(json, key, NULL);
        return;
    }
    json_open(json, key, '{');
    json_string(json, "file", at->file);
    json_int(json, "line", (int64_t)at->line);
    json_string(json, "code", at->code);
    json_string(json, "function", at->function && at->function[0] ? at->function : NULL);
    json_close(json, '}');
}

static void put_process(struct json *json, const struct process *process)
{
    json_open(json, "process", '{');
    json_int(json, "pid", (int64_t)process->pid);
    json_string(json, "role", process->role);
    put_optional(json, "rank", process->rank);
    put_optional(json, "worker", process->worker);
    json_string(json, "host", process->host);
    json_close(json, '}');
}

void report_finding_json(const struct finding *finding, struct json *json)
{
    json_string(json, "severity", report_severity(finding->severity));
    json_string(json, "cause", finding->cause);
    json_string(json, "title", finding->title);
    json_string(json, "device", finding->device);
    json_int(json, "bytes", (int64_t)finding->bytes);
    put_rate(json, "bytes_per_step", finding->bytes_per_step);
    json_open(json, "holders", '[');
    for (size_t i = 0; i < finding->holder_count; i++) json_string(json, NULL, finding->holders[i]);
    json_close(json, ']');
    put_location(json, "kept_at", &finding->kept_at);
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
    json_int(json, "process_count", (int64_t)max_u64(finding->process_count, 1));
    json_close(json, '}');
}

static void put_member(struct json *json, const struct diagnosis *member)
{
    json_open(json, NULL, '{');
    put_process(json, &member->process);
    json_string(json, "verdict", verdict_name(member->verdict));
    json_string(json, "ended", ending_name(member->ended));
    json_int(json, "steps", (int64_t)member->steps);
    json_int(json, "resident_bytes", (int64_t)member->growth.resident);
    json_int(json, "private_bytes", (int64_t)member->growth.private_bytes);
    json_int(json, "proportional_bytes", (int64_t)member->growth.proportional_bytes);
    json_close(json, '}');
}

struct highest report_highest(const struct diagnosis *diagnosis)
{
    struct highest all = diagnosis->growth.highest;
    vec_each (member, &diagnosis->members) {
        const struct highest *one = &member->growth.highest;
        all = (struct highest){max_u64(all.in_use, one->in_use), max_u64(all.tensors, one->tensors),
                               all.has_heaps || one->has_heaps};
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
    json_int(&json, "steps", (int64_t)diagnosis->steps);
    json_string(&json, "step_unit", diagnosis->steps ? diagnosis->step_unit : NULL);
    json_open(&json, "growth", '{');
    put_rate(&json, "bytes_per_step", diagnosis->growth.bytes_per_step);
    put_rate(&json, "unexplained_per_step", diagnosis->growth.unexplained_per_step);
    put_rate(&json, "resident_per_step", diagnosis->growth.resident_per_step);
    json_close(&json, '}');
    json_int(&json, "peak_bytes", (int64_t)diagnosis->growth.peak_in_use);
    struct highest highest = report_highest(diagnosis);
    json_open(&json, "highest", '{');
    json_int(&json, "in_use_bytes", (int64_t)highest.in_use);
    json_int(&json, "tensor_bytes", (int64_t)highest.tensors);
    json_close(&json, '}');
    json_open(&json, "blind_spots", '[');
    vec_each (spot, &diagnosis->blind_spots) json_string(&json, NULL, *spot);
    json_close(&json, ']');
    json_open(&json, "findings", '[');
    vec_each (finding, &diagnosis->findings) put_finding(&json, finding);
    json_close(&json, ']');
    json_open(&json, "processes", '[');
    vec_each (member, &diagnosis->members) put_member(&json, member);
    json_close(&json, ']');
    report_devices_json(diagnosis, &json);
    report_peak_json(diagnosis, &json);
    json_close(&json, '}');
}
