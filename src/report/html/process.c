#include "report/html/process.h"

#include "report/figures.h"
#include "report/html/lane_course.h"
#include "report/html/lane_moments.h"
#include "report/html/markup.h"
#include "report/html/owners.h"

enum { MAX_LANES = 17, MAX_HOLDER_ROWS = 64, MAX_ADVICE = 5, MAX_COARSENESS = 7 };

/* The host comes first, but a snapshot has only its device, and a survey only the host. */
static size_t list_devices(const struct study *study, uint64_t *devices)
{
    const struct trace *trace = study->e.trace;
    size_t count = 1;
    devices[0] = trace->snapshot ? trace->snapshot->device : 0;
    if (study->diagnosis->surveyor) return count;
    vec_each (record, &trace->devices) {
        size_t at = 0;
        while (at < count && devices[at] != record->device) at++;
        if (at == count && count < MAX_LANES) devices[count++] = record->device;
    }
    return count;
}

static uint64_t limit_of(const struct trace *trace, uint64_t device)
{
    return device ? rec_device_room(trace_driver_reading(trace, device)) : trace->process.memory_limit;
}

/* The device that the headline is about: the first leak's, else the peak's. */
static const char *main_device(const struct diagnosis *d)
{
    vec_each (finding, &d->findings)
        if (finding->severity == SEVERITY_LEAK) return finding->device;
    return d->peak.is_known ? d->peak.device : "cpu";
}

static void put_forecast(struct json *json, const struct diagnosis *d)
{
    struct forecast forecast = figures_forecast(d);
    if (!forecast.is_known) return;
    json_open(json, "forecast", '{');
    json_count(json, "from", d->growth.filled);
    json_count(json, "step", forecast.step);
    json_rounded(json, "seconds", forecast.seconds);
    json_string(json, "wait", units_seconds(forecast.seconds).s);
    json_close(json, '}');
}

static void put_advice(struct json *json, const char *key, const struct sized_texts *list)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < min_u64(list->count, MAX_ADVICE); i++) {
        json_open(json, NULL, '[');
        json_count(json, NULL, list->at[i].bytes);
        markup_json_string(json, NULL, list->at[i].text);
        json_close(json, ']');
    }
    json_close(json, ']');
}

/* The largest names in the last census, each with what it held in the first. */
static void put_holders(struct json *json, const struct evidence *e, uint64_t device, size_t most)
{
    const struct retention *first = NULL, *last = NULL;
    EACH_CENSUS (r, e) {
        if (!owners_can_use(r) || r->census->head.clock != e->clock) continue;
        if (!first) first = r;
        last = r;
    }
    if (!last) return;
    uint64_t *before = owners_subtrees(first, device), *now = owners_subtrees(last, device);
    owners_keep_names(last, now);
    json_open(json, "holders", '{');
    json_count(json, "first", first->census->head.step);
    json_count(json, "last", last->census->head.step);
    json_open(json, "rows", '[');
    for (size_t count = 0; count < most; count++) {
        uint32_t largest = 0;
        for (uint32_t v = 1; v < last->size; v++)
            if (now[v] > now[largest]) largest = v;
        if (now[largest] < KB) break;
        uint32_t earlier = retention_find(first, retention_group(last, largest)->key);
        const char *scope = paths_scope(last, largest);
        json_open(json, NULL, '[');
        markup_json_string(json, NULL, paths_full(last, largest));
        markup_json_string(json, NULL,
                           say(e, "%s%s%s", retention_type(last, largest), scope ? ", " : "", scope ? scope : ""));
        json_count(json, NULL, last->subtree[largest].nodes);
        json_count(json, NULL, earlier ? before[earlier] : 0);
        json_count(json, NULL, now[largest]);
        json_close(json, ']');
        now[largest] = 0;
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void put_lane(struct json *json, const struct study *study, uint64_t device, unsigned coarseness)
{
    const struct diagnosis *d = study->diagnosis;
    const char *name = evidence_device(&study->e, device);
    bool is_main = str_is(name, main_device(d));
    bool has_forecast = is_main && figures_forecast(d).is_known;
    json_open(json, NULL, '{');
    markup_json_string(json, "name", d->surveyor ? d->process.name : name);
    json_string(json, "kind", d->surveyor ? "outside" : d->snapshot ? "snapshot" : device ? "device" : "host");
    json_bool(json, "isMain", is_main);
    if (d->surveyor) {
        lane_put_survey(json, study, coarseness);
        json_close(json, '}');
        return;
    }
    json_count(json, "limit", has_forecast ? d->growth.limit : limit_of(study->e.trace, device));
    if (has_forecast) put_forecast(json, d);
    if (d->snapshot)
        lane_put_history(json, study);
    else
        lane_put_course(json, study, device, coarseness);
    lane_put_moments(json, study, device, coarseness);
    put_holders(json, &study->e, device, max_u64(MAX_HOLDER_ROWS >> coarseness, 4));
    if (d->peak.is_known && d->peak.moment.device == device) {
        json_count(json, "comparedStep", d->peak.compared_step);
        put_advice(json, "changes", &d->peak.changes);
        put_advice(json, "remedies", &d->peak.remedies);
    }
    json_close(json, '}');
}

struct text process_lanes(const struct study *study, size_t budget)
{
    uint64_t devices[MAX_LANES];
    size_t count = list_devices(study, devices);
    struct text out = {0};
    for (unsigned coarseness = 0; coarseness <= MAX_COARSENESS && !out.count; coarseness++) {
        struct text lanes = {0};
        struct json json = {.out = &lanes, .compact = true};
        json_open(&json, NULL, '[');
        for (size_t i = 0; i < count; i++) put_lane(&json, study, devices[i], coarseness);
        json_close(&json, ']');
        markup_json(&out, &lanes);
        text_free(&lanes);
        if (out.count > budget) text_free(&out);
    }
    return out;
}
