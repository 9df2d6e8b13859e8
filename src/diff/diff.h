/* diff.h: what changed between two runs.
 *
 * Invariant: each leak or waste of either run is in exactly one pair. */
#ifndef CAULK_DIFF_H
#define CAULK_DIFF_H

#include "diagnose/diagnosis.h"
#include "diff/shifts.h"
#include "report/terminal.h"

#define DIFF_DEFAULT_TOLERANCE 0.1

/* In the order shown. CHANGE_UNKNOWN: the runs cannot be compared in this. */
enum change { CHANGE_NEW, CHANGE_WORSE, CHANGE_UNKNOWN, CHANGE_GONE, CHANGE_BETTER, CHANGE_SAME };

struct diff_figure {
    const char *key, *label;
    double before, after;
    enum change change;
    bool is_part; /* of the figure above it */
    bool counts;  /* toward the outcome */
};

struct diff_pair {
    const struct finding *before, *after; /* either may be NULL, or a note that a fault came from or turned into */
    enum change change;
};

struct diff_setting {
    const char *name, *before, *after; /* a value is NULL where that run has no such setting or package */
    bool is_package;
};

struct diff {
    const struct diagnosis *before, *after;
    enum change outcome; /* worse, unknown, better or same */
    VEC(struct diff_figure) figures;
    VEC(struct diff_pair) pairs;
    VEC(struct diff_setting) settings; /* those that differ. They do not count toward the outcome. */
    struct shifts modules, operators;  /* empty unless the peak has changed */
    VEC(const char *) caveats;
    struct arena arena;
};

/* `tolerance` is the share by which a figure may move and be the same. The diagnoses must outlive the diff. */
struct diff diff_compare(const struct diagnosis *before, const struct diagnosis *after, double tolerance);
int diff_exit_status(const struct diff *diff);
void diff_free(struct diff *diff);

void diff_text(const struct diff *diff, struct terminal *t);
void diff_json(const struct diff *diff, struct text *out);

/* The one that a pair is shown by: the fault as it last was. */
static inline const struct finding *diff_subject(const struct diff_pair *pair)
{
    return pair->after && pair->after->severity != SEVERITY_NOTE ? pair->after : pair->before;
}

#endif
