/* present_json.c: the JSON report. Its top-level keys are those of a run's report, and "snapshot" holds the figures. */
#include <stdio.h>

#include "base/json.h"
#include "base/util.h"
#include "snapshot/analysis.h"
#include "snapshot/snapshot.h"

static const char *const verdict_names[] = {
    [SNAP_STEADY] = "steady", [SNAP_INCONCLUSIVE] = "inconclusive", [SNAP_GROWING] = "growing"};

struct finding {
    int rank; /* leaks, then wastes, then notes */
    const char *severity, *cause, *fix;
    size_t device;
    uint64_t bytes, per_step;
    uint32_t site;
};

static void put_site(struct json *json, const char *key, const struct snap_site *site)
{
    if (!site->file) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '{');
    json_string(json, "file", site->file);
    json_count(json, "line", site->line);
    json_string(json, "function", site->function);
    json_close(json, '}');
}

static int costliest_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    if (a->rank != b->rank) return ORDER(a->rank, b->rank);
    if (a->per_step != b->per_step) return ORDER(b->per_step, a->per_step);
    if (a->bytes != b->bytes) return ORDER(b->bytes, a->bytes);
    return a->device != b->device ? ORDER(a->device, b->device) : ORDER(a->site, b->site);
}

static void put_finding(struct json *json, const struct snapshot *snapshot, const struct finding *finding)
{
    char device[32];
    snprintf(device, sizeof device, "cuda:%zu", finding->device);
    json_open(json, NULL, '{');
    json_string(json, "severity", finding->severity);
    json_string(json, "cause", finding->cause);
    json_string(json, "device", device);
    json_count(json, "bytes", finding->bytes);
    json_count(json, "bytes_per_step", finding->per_step);
    json_open(json, "holders", '[');
    json_close(json, ']');
    json_null(json, "kept_at");
    put_site(json, "allocated_at", &snapshot->model.sites.at[finding->site]);
    json_string(json, "fix", finding->fix);
    json_open(json, "process", '{');
    json_null(json, "pid");
    json_string(json, "role", "main");
    json_null(json, "rank");
    json_close(json, '}');
    json_close(json, '}');
}

static void put_findings(struct json *json, const struct snapshot *snapshot)
{
    static const char leak_fix[] = "run the program under `caulk run` to find the holder";
    VEC(struct finding) findings = {0};
    vec_each (analysis, &snapshot->devices) {
        size_t device = analysis->index;
        uint64_t fragmented = snap_fragmented_bytes(analysis), cached = snap_noteworthy_reserve(analysis);
        const char *defragment = analysis->reserve.is_expandable ? "use fewer distinct tensor sizes"
                                                                 : "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True";
        if (analysis->growth.verdict == SNAP_GROWING)
            vec_each (rise, &analysis->growth.rises)
                vec_add(&findings, (struct finding){0, "leak", "unexplained", leak_fix, device, rise->bytes,
                                                    rise->per_step, rise->site});
        if (fragmented)
            vec_add(&findings,
                    (struct finding){1, "waste", "heap-fragmented", defragment, device, fragmented, 0, SNAP_NO_STACK});
        if (cached)
            vec_add(&findings, (struct finding){2, "note", "allocator-reserve", "", device, cached, 0, SNAP_NO_STACK});
    }
    vec_sort(&findings, costliest_first);
    json_open(json, "findings", '[');
    vec_each (finding, &findings) put_finding(json, snapshot, finding);
    json_close(json, ']');
    vec_free(&findings);
}

static void put_oom(struct json *json, const struct snap_model *model, const struct snap_oom *oom)
{
    static const char *const reasons[] = {
        [SNAP_OOM_FULL] = "full", [SNAP_OOM_FRAGMENTED] = "fragmented", [SNAP_OOM_LIMITED] = "limited"};
    if (!oom->count) {
        json_null(json, "oom");
        return;
    }
    json_open(json, "oom", '{');
    json_count(json, "count", oom->count);
    json_count(json, "event", oom->moment - 1);
    json_string(json, "reason", reasons[oom->reason]);
    json_bool(json, "survived", oom->is_survived);
    put_site(json, "requested_at", &model->sites.at[oom->site]);
    json_count(json, "request_bytes", oom->request);
    json_count(json, "in_use_bytes", oom->in_use);
    json_count(json, "reserved_bytes", oom->reserved);
    json_count(json, "cached_bytes", oom->cached);
    json_count(json, "device_free_bytes", oom->device_free);
    json_close(json, '}');
}

static void put_lines(struct json *json, const struct snap_model *model, const struct snap_analysis *analysis)
{
    json_open(json, "lines", '[');
    vec_each (line, &analysis->lines) {
        const struct snap_site *site = &model->sites.at[line->site];
        json_open(json, NULL, '{');
        put_site(json, "allocated_at", site);
        if (!site->file) json_string(json, "description", site->function);
        json_count_if(json, "total_bytes", snap_has_history(analysis), line->total);
        json_count_if(json, "peak_bytes", snap_has_history(analysis), line->at_peak);
        json_count(json, "held_bytes", line->held);
        if (analysis->oom.count) json_count(json, "oom_bytes", line->at_oom);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_reserve_totals(struct json *json, const struct snap_reserve *reserve)
{
    json_count(json, "segments", reserve->segments);
    json_count(json, "reserved_bytes", reserve->reserved);
    json_count(json, "allocated_bytes", reserve->allocated);
    json_count(json, "requested_bytes", reserve->requested);
}

static void put_device(struct json *json, const struct snap_model *model, const struct snap_analysis *analysis)
{
    const struct snap_reserve *reserve = &analysis->reserve;
    bool has_history = snap_has_history(analysis);
    json_open(json, NULL, '{');
    json_count(json, "device", analysis->index);
    json_string(json, "verdict", verdict_names[analysis->growth.verdict]);
    json_count(json, "steps", analysis->growth.steps);
    put_reserve_totals(json, reserve);
    json_count(json, "trace_events", analysis->device->events.count);
    json_count_if(json, "start_bytes", has_history, analysis->levels.at[0]);
    json_count_if(json, "peak_bytes", has_history, snap_peak(analysis));
    json_count_if(json, "peak_event", has_history, excess(analysis->peak_moment, 1));
    json_open(json, "free", '{');
    json_count(json, "in_whole_segments_bytes", reserve->free_in_whole);
    json_count(json, "in_split_segments_bytes", reserve->free_in_split);
    json_count(json, "largest_block_bytes", reserve->largest_free);
    json_count(json, "releasable_bytes", reserve->releasable);
    json_count(json, "awaiting_bytes", reserve->awaiting_free);
    json_close(json, '}');
    put_oom(json, model, &analysis->oom);
    put_lines(json, model, analysis);
    json_close(json, '}');
}

static void put_nonzero_counts(struct json *json, const char *key, const char *const *names, const size_t *counts,
                               size_t count)
{
    json_open(json, key, '{');
    for (size_t i = 0; i < count; i++)
        if (counts[i]) json_count(json, names[i], counts[i]);
    json_close(json, '}');
}

static void put_figures(struct json *json, const struct snapshot *snapshot)
{
    static const char *const states[] = {[SNAP_ALLOCATED] = "active_allocated",
                                         [SNAP_AWAITING_FREE] = "active_pending_free",
                                         [SNAP_INACTIVE] = "inactive"};
    struct snap_reserve sum = {0};
    size_t actions[SNAP_ACTION_COUNT] = {0};
    uint64_t peak = 0;
    vec_each (analysis, &snapshot->devices) {
        sum.segments += analysis->reserve.segments;
        sum.reserved += analysis->reserve.reserved;
        sum.allocated += analysis->reserve.allocated;
        sum.requested += analysis->reserve.requested;
        for (size_t i = 0; i < COUNT_OF(states); i++) sum.blocks[i] += analysis->reserve.blocks[i];
        for (size_t i = 0; i < COUNT_OF(actions); i++) actions[i] += analysis->actions[i];
        if (snap_has_history(analysis)) peak = max_u64(peak, snap_peak(analysis));
    }
    json_open(json, "snapshot", '{');
    put_reserve_totals(json, &sum);
    json_count_if(json, "peak_bytes", actions[SNAP_ALLOC] > 0, peak);
    put_nonzero_counts(json, "blocks_by_state", states, sum.blocks, COUNT_OF(states));
    put_nonzero_counts(json, "events_by_action", snap_action_names, actions, COUNT_OF(actions));
    json_open(json, "devices", '[');
    vec_each (analysis, &snapshot->devices) put_device(json, &snapshot->model, analysis);
    json_close(json, ']');
    json_close(json, '}');
}

void snapshot_json(const struct snapshot *snapshot, struct text *out)
{
    uint64_t per_step = 0;
    bool ran_out = false;
    vec_each (analysis, &snapshot->devices) {
        if (analysis->growth.verdict == SNAP_GROWING) per_step += analysis->growth.per_step;
        ran_out |= analysis->oom.count && !analysis->oom.is_survived;
    }
    const struct snap_analysis *worst = snapshot->worst;
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_int(&json, "schema", 1);
    json_string(&json, "verdict", verdict_names[worst ? worst->growth.verdict : SNAP_INCONCLUSIVE]);
    json_string(&json, "ended", ran_out ? "out-of-memory" : "running");
    json_count(&json, "steps", worst ? worst->growth.steps : 0);
    json_open(&json, "growth", '{');
    json_count(&json, "bytes_per_step", per_step);
    /* No holder is known for any of it, and a snapshot says nothing about resident size. */
    json_count(&json, "unexplained_per_step", per_step);
    json_count(&json, "resident_per_step", 0);
    json_close(&json, '}');
    json_open(&json, "blind_spots", '[');
    vec_each (spot, &snapshot->blind_spots) json_string(&json, NULL, *spot);
    json_close(&json, ']');
    put_findings(&json, snapshot);
    put_figures(&json, snapshot);
    json_close(&json, '}');
}
