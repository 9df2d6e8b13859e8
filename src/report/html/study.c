#include "report/html/study.h"

/* A loop is known by its length. In a job that is still running, it has since gone further. */
static uint64_t find_clock(const struct trace *trace, const struct diagnosis *d)
{
    if (!d->steps || str_starts(d->step_unit, "optimizer")) return CLOCK_OPTIMIZER;
    if (str_starts(d->step_unit, "backward")) return CLOCK_BACKWARD;
    if (str_starts(d->step_unit, "marked")) return CLOCK_MARKED;
    struct map lengths = {0};
    vec_each (sample, &trace->samples) map_put(&lengths, hash_mix(0, sample->clock), sample->step);
    uint64_t ended_there = 0, passed_there = CLOCK_FIRST_LOOP;
    vec_each (sample, &trace->samples) {
        if (sample->clock < CLOCK_FIRST_LOOP || sample->step != d->steps) continue;
        passed_there = sample->clock;
        if (map_get(&lengths, hash_mix(0, sample->clock)) == d->steps) ended_there = sample->clock;
    }
    map_free(&lengths);
    return ended_there ? ended_there : passed_there;
}

void study_open(struct study *study, const struct trace *trace, const struct diagnosis *diagnosis)
{
    *study = (struct study){.diagnosis = diagnosis};
    struct arena *arena = &study->scratch.arena;
    size_t count = trace->censuses.count;
    study->e = (struct evidence){.trace = trace,
                                 .out = &study->scratch,
                                 .arena = arena,
                                 .retentions = arena_alloc(arena, count, sizeof(struct retention)),
                                 .census_count = count,
                                 .clock = find_clock(trace, diagnosis),
                                 .steps = diagnosis->steps};
    for (size_t i = 0; i < count; i++) retention_init(&study->e.retentions[i], arena, trace, &trace->censuses.at[i]);
}

void study_close(struct study *study)
{
    for (size_t i = 0; i < study->e.census_count; i++) retention_free(&study->e.retentions[i]);
    diagnosis_free(&study->scratch);
}

/* Objects of several types can share a path, and then the heaviest is meant. A scope may follow the path. */
static uint32_t find_path(const struct retention *r, const char *path)
{
    uint32_t best = 0;
    bool *is_candidate = arena_alloc(r->arena, r->size, sizeof *is_candidate);
    for (uint32_t v = 1; v < r->size; v++) {
        uint32_t parent = retention_parent(r, v);
        if (parent && !is_candidate[parent]) continue;
        const char *own = paths_full(r, v), *rest = str_starts(path, own) ? path + strlen(own) : NULL;
        is_candidate[v] = parent || rest;
        if (rest && (!rest[0] || str_starts(rest, "  (")) &&
            (!best || retention_bytes(r, v) > retention_bytes(r, best)))
            best = v;
    }
    return best;
}

struct sighting study_find_holder(const struct study *study, const struct finding *finding, const char *path)
{
    for (int any_step = 0; any_step <= 1; any_step++) {
        for (size_t i = study->e.census_count; i-- > 0;) {
            const struct retention *r = &study->e.retentions[i];
            uint32_t vertex = any_step || r->census->head.step == finding->step ? find_path(r, path) : 0;
            if (vertex) return (struct sighting){r, vertex};
        }
    }
    return (struct sighting){0};
}
