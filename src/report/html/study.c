#include "report/html/study.h"

void study_open(struct study *study, const struct trace *trace, const struct diagnosis *diagnosis)
{
    *study = (struct study){.diagnosis = diagnosis};
    study->e = evidence_open(trace, &study->scratch, &study->scratch.arena);
    study->e.clock = diagnosis->clock;
    study->e.steps = diagnosis->steps;
}

void study_close(struct study *study)
{
    evidence_close(&study->e);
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
