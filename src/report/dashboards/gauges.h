/* gauges.h: a run at one moment as named numbers, which Prometheus and the experiment trackers each spell their own
 * way.
 *
 * Invariant: no two gauges have the same name and part, and those of one name are neighbours. */
#ifndef CAULK_GAUGES_H
#define CAULK_GAUGES_H

#include "diagnose/diagnosis.h"

struct text;

struct gauge {
    const char *name, *help;
    double value;
    const char *label, *part;      /* what sets it apart from the others of its name, or NULL: "role", "gradients" */
    const struct finding *finding; /* that it is about, or NULL */
};

/* Strings live in the arena, or in the diagnosis. */
struct gauges {
    VEC(struct gauge) list;
    uint64_t steps; /* of the process that trains */
    struct arena arena;
};

struct gauges gauges_read(const struct diagnosis *run);
void gauges_free(struct gauges *gauges);

/* Prometheus's text format. Each series has `name` as its label `run`. `now` is in seconds since 1970. */
void gauges_prometheus(const struct gauges *gauges, const char *name, double now, struct text *out);
/* The JSON that python/caulk/_boot/caulk_log.py passes on to a tracker. */
void gauges_reading(const struct gauges *gauges, struct text *out);

#endif
