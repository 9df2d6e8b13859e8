#include "report/html/lane_course.h"

#include "diagnose/snapshot.h"
#include "report/html/markup.h"
#include "report/html/owners.h"

enum { MAX_SAMPLE_ROWS = 2048, MAX_CENSUS_ROWS = 256 };

/* A row as page_series.js reads it. */
struct cells {
    uint64_t step, time_us;
    bool is_main, has_swing;
    uint64_t used, swing, resident, virtual_bytes;
    size_t owner_count; /* with the one for all others; 0 without a census, and then the rest is left out */
    uint64_t extra, highest, reserved, driver, owners[MAX_OWNERS + 1];
};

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

/* A figure that was not measured is null. */
static void put_cells(struct json *json, const struct cells *row)
{
    json_open(json, NULL, '[');
    json_count(json, NULL, row->step);
    json_count(json, NULL, row->time_us);
    json_int(json, NULL, row->is_main);
    json_count_if(json, NULL, row->used, row->used);
    json_count_if(json, NULL, row->has_swing, row->swing);
    json_count_if(json, NULL, row->resident, row->resident);
    json_count_if(json, NULL, row->virtual_bytes, row->virtual_bytes);
    if (row->owner_count) {
        json_count(json, NULL, row->extra);
        json_count_if(json, NULL, row->highest, row->highest);
        json_count_if(json, NULL, row->reserved, row->reserved);
        json_count_if(json, NULL, row->driver, row->driver);
    }
    for (size_t i = 0; i < row->owner_count; i++)
        json_count_if(json, NULL, row->owners[i] != OWNER_UNSEEN, row->owners[i]);
    json_close(json, ']');
}

static void put_row(const struct chart *c, const struct row *row, const struct retention *r)
{
    struct cells cells = {row->step,
                          row->last->time_us,
                          row->last->clock == c->e->clock,
                          c->has_dense_totals,
                          .swing = excess(row->peak, row->low),
                          .owner_count = r ? c->owners.count + 1 : 0};
    if (r) owners_measure(&c->owners, r, cells.owners);
    if (!c->owners.device) {
        cells.used = row->used;
        cells.resident = row->resident;
        cells.virtual_bytes = row->virtual_bytes;
        /* A sample has the least that its steps held, and a census what they ended with. */
        if (r) cells.extra = c->has_dense_totals ? excess(r->census->head.tensor_bytes, row->low) : host_tensors(r);
    } else if (r) {
        struct rec_device device = device_at(c->e->trace, c->owners.device, r->census->head.tick);
        cells.used = device.allocated;
        cells.highest = device.peak_allocated;
        cells.reserved = device.reserved;
        cells.driver = device.driver_process;
    }
    put_cells(c->json, &cells);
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

static void put_owner(struct json *json, const char *name, bool is_blamed, bool grows)
{
    json_open(json, NULL, '{');
    markup_json_string(json, "name", name);
    json_bool(json, "blamed", is_blamed);
    json_bool(json, "grows", grows);
    json_close(json, '}');
}

void lane_put_course(struct json *json, const struct study *study, uint64_t device, unsigned coarseness)
{
    struct chart chart = {json, &study->e, owners_choose(study, device), !study->e.trace->devices.count};
    json_bool(json, "hasNamelessLeak", chart.owners.has_nameless_leak);
    json_open(json, "owners", '[');
    vec_each (owner, &chart.owners)
        put_owner(json, owner->name, owner->finding, owner->finding && owner->finding->severity == SEVERITY_LEAK);
    json_close(json, ']');
    put_rows(&chart, coarseness);
    owners_free(&chart.owners);
}

/* The line that is not yet chosen and has the highest score above 0, or `count`. It is taken out of the scores. */
static size_t take_best(uint64_t *scores, size_t count)
{
    size_t best = count;
    for (size_t i = 0; i < count; i++)
        if (scores[i] > (best < count ? scores[best] : 0)) best = i;
    if (best < count) scores[best] = 0;
    return best;
}

/* The legend is narrow, and the tables have the folders. */
static const char *name_line(const struct evidence *e, const struct allocating_line *line)
{
    if (!line->at.file) return line->at.function;
    return line_name(e->arena, str_after_last(str_after_last(line->at.file, '/'), '\\'), line->at.line);
}

/* The lines that rise fastest, and then those that hold the most. Returns how many. */
static size_t put_lines(struct json *json, const struct study *study, size_t chosen[MAX_OWNERS])
{
    const struct snapshot_facts *facts = study->diagnosis->snapshot;
    const struct evidence *e = &study->e;
    size_t lines = e->trace->snapshot->lines.count, count = 0;
    if (lines != facts->is.lines.count) lines = 0; /* the file has changed since it was diagnosed */
    uint64_t *rates = arena_alloc(e->arena, lines, sizeof *rates), *sizes = arena_alloc(e->arena, lines, sizeof *sizes);
    for (size_t i = 0; i < lines; i++) {
        rates[i] = facts->lines[i].per_step;
        vec_each (census, &e->trace->censuses) sizes[i] = max_u64(sizes[i], census->rows[i].bytes);
    }
    json_open(json, "owners", '[');
    while (count < MAX_OWNERS) {
        size_t line = count < MAX_BLAMED_OWNERS ? take_best(rates, lines) : lines;
        bool rises = line < lines;
        if (!rises && (line = take_best(sizes, lines)) == lines) break;
        sizes[line] = 0;
        chosen[count++] = line;
        put_owner(json, name_line(e, &facts->lines[line]), rises, rises);
    }
    json_close(json, ']');
    return count;
}

void lane_put_history(struct json *json, const struct study *study)
{
    const struct trace *trace = study->e.trace;
    size_t lines[MAX_OWNERS], count = put_lines(json, study, lines);
    json_open(json, "rows", '[');
    for (size_t i = 0; i < trace->censuses.count; i++) {
        const struct rec_sample *sample = &trace->samples.at[i];
        const struct census *census = &trace->censuses.at[i];
        bool is_step = sample->clock == study->e.clock;
        uint64_t in_use = census->head.tensor_bytes;
        struct cells cells = {is_step ? sample->step : 0,
                              sample->time_us,
                              is_step,
                              true,
                              in_use,
                              excess(sample->tensor_peak, in_use),
                              .owner_count = count + 1,
                              .reserved = trace->devices.at[i].reserved};
        for (size_t n = 0; n < count; n++) in_use -= cells.owners[n] = census->rows[lines[n]].bytes;
        cells.owners[count] = in_use;
        put_cells(json, &cells);
    }
    json_close(json, ']');
}

void lane_put_survey(struct json *json, const struct study *study, unsigned coarseness)
{
    VEC(struct cells) rows = {0};
    vec_each (reading, &study->e.trace->outsides)
        if (reading->pid == study->diagnosis->process.pid && reading->clock == study->e.clock)
            (void)vec_add(&rows, (struct cells){reading->step, reading->time_us, true, .used = reading->own_bytes,
                                                .virtual_bytes = reading->virtual_bytes});
    size_t stride = rows.count / (MAX_SAMPLE_ROWS >> coarseness) + 1;
    json_open(json, "owners", '[');
    json_close(json, ']');
    json_open(json, "rows", '[');
    for (size_t i = excess(rows.count, 1) % stride; i < rows.count; i += stride) put_cells(json, &rows.at[i]);
    json_close(json, ']');
    vec_free(&rows);
}
