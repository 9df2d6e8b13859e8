#include "report/report.h"

#include "base/json.h"
#include "base/util.h"
#include "report/report_devices.h"
#include "report/report_peak.h"
#include "report/report_simulation.h"

static void put_location(struct json *json, const char *key, const struct location *at)
{
    if (!at->file) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '{');
    json_string(json, "file", at->file);
    json_count(json, "line", at->line);
    json_string(json, "code", at->code);
    json_string(json, "function", at->function && at->function[0] ? at->function : NULL);
    json_close(json, '}');
}

static void put_process(struct json *json, const struct process *process)
{
    json_open(json, "process", '{');
    json_count(json, "pid", process->pid);
    json_string(json, "role", process->role);
    json_count_if(json, "rank", process->rank >= 0, (uint64_t)process->rank);
    json_count_if(json, "worker", process->worker >= 0, (uint64_t)process->worker);
    json_string(json, "host", process->host);
    json_close(json, '}');
}

void report_finding_json(const struct finding *finding, struct json *json)
{
    json_string(json, "severity", report_severity(finding->severity));
    json_string(json, "cause", finding->cause);
    json_string(json, "title", finding->title);
    json_string(json, "device", finding->device);
    json_count(json, "bytes", finding->bytes);
    json_rounded(json, "bytes_per_step", finding->bytes_per_step);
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
    json_close(&json, '}');
    json_count(&json, "peak_bytes", diagnosis->growth.peak_in_use);
    struct highest highest = report_highest(diagnosis);
    json_open(&json, "highest", '{');
    json_count(&json, "in_use_bytes", highest.in_use);
    json_count(&json, "tensor_bytes", highest.tensors);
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
    report_simulation_json(diagnosis, &json);
    json_close(&json, '}');
}
