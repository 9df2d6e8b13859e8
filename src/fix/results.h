/* results.h: what a trial computed, as the sketches that its processes wrote, and how two trials differ. */
#ifndef CAULK_RESULTS_H
#define CAULK_RESULTS_H

#include "base/arena.h"
#include "base/vec.h"

#include <stdint.h>

enum result_kind {
    RESULT_LOSS,
    RESULT_GRADIENTS,
    RESULT_PARAMETERS,
    RESULT_STATE,   /* of an optimizer */
    RESULT_WEIGHTS, /* buffers, and parameters that no optimizer has; compared only at steps that both trials have */
    RESULT_OUTPUT,
    RESULT_READ, /* a value that the program reads from a container which the patch changes */
    RESULT_KINDS
};
enum { PROJECTIONS = 4 };

struct result {
    uint64_t process, order; /* a hash of its name and of the optimizer or module, and the place in its file */
    enum result_kind kind;
    uint64_t step, hash;
    double squares, projections[PROJECTIONS];
};

/* Sorted by process, kind and order. */
typedef VEC(struct result) results;

/* Adds one process's lines. Call results_sort after the last. */
void results_parse(results *out, const char *process, const char *lines);
void results_sort(results *all);
bool results_have(const results *all, enum result_kind kind);

struct comparison {
    unsigned kinds;      /* a bit for each kind to compare */
    uint64_t last_step;  /* later ones are left out; 0 for none */
    bool sums_losses;    /* the losses of one step count as their sum */
    bool may_be_shorter; /* one trial may end before the other */
    double limit;        /* a distance past which to note the step */
};

struct difference {
    unsigned kinds;    /* those that both trials have */
    uint64_t steps;    /* the last that was compared */
    bool is_identical; /* bit for bit */
    double worst;      /* distance, relative to the largest value of its kind so far */
    bool exceeds;      /* the limit; with a limit of 0, any bit counts. Then the first to do so is: */
    enum result_kind kind;
    uint64_t step;
    double distance; /* infinite where one trial has a result that the other lacks */
};

struct difference results_compare(const results *a, const results *b, struct comparison how);
/* Between the two vectors, relative to one whose squares have that sum. */
double results_distance(const struct result *a, const struct result *b, double squares);
/* "losses" */
const char *results_name(enum result_kind kind);

#endif
