/* lane_course.c: memory over the run, as rows that page_course.js names. A figure that was not measured is null. */
#include "report/html/lane.h"

#include "report/html/markup.h"
#include "report/html/owners.h"

enum { MAX_SAMPLE_ROWS = 2048, MAX_CENSUS_ROWS = 256 };

struct chart {
    struct json *json;
    const struct evidence *e;
    struct owners owners;
    bool has_dense_totals; /* a sample counts the tensors of all devices together */
};

/* Successive samples of one clock, taken as one. */
struct row {
    const struct rec_sample *last;
    uint64_t step; /* of the main clock */
    uint64_t used, low, peak, resident, virtual_bytes;
    size_t samples;
};

static struct rec_device device_at(const struct trace *trace, uint64_t device, uint64_t tick)
{
    struct rec_device latest = {0};
    vec_each (record, &trace->devices)
        if (record->device == device && record->tick <= tick) latest = *record;
    return latest;
}

static uint64_t host_tensors(const struct retention *r)
{
    uint64_t elsewhere = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (retention_group(r, v)->device) elsewhere += retention_group(r, v)->own.tensor_bytes;
    return excess(r->census->head.tensor_bytes + r->census->head.unreported_bytes, elsewhere);
}

static uint64_t least_known(uint64_t a, uint64_t b)
{
    return a && b ? min_u64(a, b) : a | b;
}

static void widen(const struct chart *c, struct row *row, const struct rec_sample *sample)
{
    uint64_t used = c->has_dense_totals ? rec_sample_in_use(sample) : rec_sample_beside_tensors(sample);
    row->used = least_known(row->used, used);
    row->low = row->samples++ ? min_u64(row->low, sample->tensor_low) : sample->tensor_low;
    row->peak = max_u64(row->peak, sample->tensor_peak);
    row->resident = max_u64(row->resident, sample->resident);
    row->virtual_bytes = max_u64(row->virtual_bytes, sample->virtual_bytes);
    row->last = sample;
}

/* A sample has the least that its steps held, and a census what they ended with: `extra` is the difference. */
static void put_census(const struct chart *c, const struct row *row, const struct retention *r,
                       const struct rec_device *device)
{
    uint64_t extra = c->owners.device      ? 0
                     : c->has_dense_totals ? excess(r->census->head.tensor_bytes, row->low)
                                           : host_tensors(r);
    uint64_t bytes[MAX_OWNERS + 1];
    owners_measure(&c->owners, r, bytes);
    json_count(c->json, NULL, extra);
    const uint64_t figures[] = {device->peak_allocated, device->reserved, device->driver_process};
    for (size_t i = 0; i < COUNT_OF(figures); i++) json_count_if(c->json, NULL, figures[i], figures[i]);
    for (size_t i = 0; i <= c->owners.count; i++) json_count_if(c->json, NULL, bytes[i] != OWNER_UNSEEN, bytes[i]);
}

static void put_row(const struct chart *c, const struct row *row, const struct retention *r)
{
    bool is_host = !c->owners.device;
    struct rec_device device = {0};
    if (r && !is_host) device = device_at(c->e->trace, c->owners.device, r->census->head.tick);
    uint64_t used = is_host ? row->used : device.allocated;
    json_open(c->json, NULL, '[');
    json_count(c->json, NULL, row->step);
    json_count(c->json, NULL, row->last->time_us);
    json_int(c->json, NULL, row->last->clock == c->e->clock);
    json_count_if(c->json, NULL, used, used);
    json_count_if(c->json, NULL, c->has_dense_totals, excess(row->peak, row->low));
    json_count_if(c->json, NULL, is_host && row->resident, row->resident);
    json_count_if(c->json, NULL, is_host && row->virtual_bytes, row->virtual_bytes);
    if (r) put_census(c, row, r, &device);
    json_close(c->json, ']');
}

/* An even choice of the censuses, with the last, by the clock and step of their samples. */
static struct map choose_censuses(const struct evidence *e, size_t most)
{
    struct map chosen = {0};
    size_t count = 0, seen = 0;
    EACH_CENSUS (r, e) count += owners_can_use(r);
    EACH_CENSUS (r, e) {
        if (!owners_can_use(r)) continue;
        if (++seen == 1 || (count - seen) % (count / most + 1) == 0)
            map_put(&chosen, hash_mix(r->census->head.clock, r->census->head.step), (uint64_t)(r - e->retentions) + 1);
    }
    return chosen;
}

static void put_rows(const struct chart *c, unsigned coarseness)
{
    const struct evidence *e = c->e;
    struct map censuses = choose_censuses(e, MAX_CENSUS_ROWS >> coarseness);
    /* The main clock's rows are drawn over steps without the others, so the two kinds are merged apart. */
    size_t remaining[2] = {0}, strides[2];
    struct row rows[2] = {0};
    vec_each (sample, &e->trace->samples) remaining[sample->clock == e->clock]++;
    for (size_t i = 0; i < 2; i++) strides[i] = remaining[i] / (MAX_SAMPLE_ROWS >> coarseness) + 1;
    uint64_t step = 0;
    json_open(c->json, "rows", '[');
    vec_each (sample, &e->trace->samples) {
        bool is_main = sample->clock == e->clock;
        struct row *row = &rows[is_main];
        uint64_t census = 0;
        map_take(&censuses, hash_mix(sample->clock, sample->step), &census);
        if (is_main) step = sample->step;
        row->step = step;
        widen(c, row, sample);
        if (--remaining[is_main] && !census && row->samples < strides[is_main]) continue;
        put_row(c, row, census ? &e->retentions[census - 1] : NULL);
        *row = (struct row){0};
    }
    json_close(c->json, ']');
    map_free(&censuses);
}

void lane_put_course(struct json *json, const struct study *study, uint64_t device, unsigned coarseness)
{
    struct chart chart = {json, &study->e, owners_choose(study, device), !study->e.trace->devices.count};
    json_bool(json, "hasNamelessLeak", chart.owners.has_nameless_leak);
    json_open(json, "owners", '[');
    for (const struct owner *owner = chart.owners.at; owner < chart.owners.at + chart.owners.count; owner++) {
        json_open(json, NULL, '{');
        markup_json_string(json, "name", owner->name);
        json_bool(json, "blamed", owner->finding);
        json_bool(json, "grows", owner->finding && owner->finding->severity == SEVERITY_LEAK);
        json_close(json, '}');
    }
    json_close(json, ']');
    put_rows(&chart, coarseness);
    owners_free(&chart.owners);
}
