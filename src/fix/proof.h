/* proof.h: whether a patched trial shows that a finding is cured, and that the program computes what it did. */
#ifndef CAULK_PROOF_H
#define CAULK_PROOF_H

#include "diagnose/diagnosis.h"
#include "fix/printed.h"
#include "fix/results.h"
#include "fix/written.h"

/* Relative, for a patch that changes the order of a sum. */
#define REORDER_TOLERANCE 1e-3

/* What one run of the program left to judge it by. */
struct trial {
    size_t number;     /* from 1, in the order of running */
    const char *label; /* what was run */
    struct diagnosis diagnosis;
    results results;
    printed out, logged; /* stdout; stderr and the text files that it wrote */
    written written;     /* the other files */
    const char *unread;  /* why those are not known, or NULL */
    const char *ran;     /* the numbers of the marks that ran, each between newlines */
    const char *failure; /* why it did not end well, or NULL */
    const char *errors;  /* the end of its stderr */
    bool was_stopped;    /* at the bound on its steps */
    bool was_cut;        /* by the clock, or at the trial's own word */
    double seconds, processor_seconds;
    struct arena arena;
};

void trial_free(struct trial *trial);

struct remainder {
    double share;                /* of the goal's bytes, that the patched trial still keeps */
    const struct finding *worst; /* where it keeps the most of that, or NULL */
    const char *objection;       /* why the trial is no cure; NULL if it is one */
};

/* Whether two findings, perhaps of two versions of the program, are the same fault. */
bool proof_is_same_fault(const struct finding *a, const struct finding *b);
/* `goal` is a finding of `before`. Texts live in the arena. */
struct remainder proof_of_memory(struct arena *arena, const struct diagnosis *before, const struct finding *goal,
                                 const struct diagnosis *after);
/* The most that any of its processes had in use. */
uint64_t proof_peak(const struct diagnosis *run);
/* The growth of the resident size in the process that had the finding, in bytes a step. */
double proof_resident_growth(const struct diagnosis *run, const struct finding *goal);

struct sameness {
    bool holds;
    const char *training, *output; /* what was compared, or what differs */
};

/* `again` is a second run of the original, or NULL: without it, any noise counts as a difference. */
struct sameness proof_of_sameness(struct arena *arena, const struct trial *original, const struct trial *again,
                                  const struct trial *patched, bool reorders);
/* NULL if the values that both trials read from the changed container are the same, and else how they differ. */
const char *proof_of_reads(struct arena *arena, const struct trial *control, const struct trial *patched);

#endif
