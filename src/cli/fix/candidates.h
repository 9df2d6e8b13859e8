/* candidates.h: asks python/caulk/fix, where LibCST is, for changes that might cure a finding. */
#ifndef CAULK_CANDIDATES_H
#define CAULK_CANDIDATES_H

#include "cli/trials/trials.h"

enum { MAX_CANDIDATES = 12, MAX_MARKS = 200 };

struct candidate {
    const char *title;   /* what it does, in the user's names */
    const char *changes; /* what it alters of the program's meaning, which makes it a suggestion; or NULL */
    const char *risk;    /* what it may alter, to be said if its trial differs; or NULL */
    const char *remark;  /* what its user should know; or NULL */
    /* Each includes the patch that it was made for. `marked` has marks that tell when they run, and calls that
     * record the values that are read. `control` has only the latter, and is the unchanged program. */
    struct patch patch, marked, control;
    const char *root;     /* where the package that it changes is installed; NULL if it changes only the user's files */
    bool is_callers_duty; /* it uses a package as that is meant to be used, so the package is not at fault */
    bool records_reads, reorders;
    const char *needs_whole_run;  /* why a run that was cut short cannot prove it; or NULL */
    const char *marks[MAX_MARKS]; /* why each must have run */
    /* The place of each mark that is in a package, and else "". Those need not run: see cures.c. */
    const char *package_marks[MAX_MARKS];
    size_t mark_count;
};

struct candidates {
    struct candidate *at;
    size_t count;
    const char *obstacle; /* why there are none, or NULL */
};

/* Whose code is to change. */
enum side { SIDE_USER, SIDE_PACKAGE };

/* The finding's line on that side. */
const struct location *candidates_place(const struct finding *finding, enum side side);
const char *candidates_name_place(struct arena *arena, const struct finding *finding, enum side side);
/* For a finding of the program with `base` applied. It runs the program once, briefly. All lives in the arena. */
int candidates_find(struct trials *trials, struct arena *arena, const struct finding *finding, enum side side,
                    const struct patch *base, struct candidates *out, struct err *err);
/* The user's own: `replacement` is FILE=NEW_FILE. */
int candidates_add_replacement(struct candidate *candidate, struct arena *arena, const char *folder,
                               const char *replacement, struct err *err);
/* After the last replacement: sets `root` if one of its files is installed. */
int candidates_find_root(struct candidate *candidate, struct arena *arena, struct sandbox *sandbox, struct err *err);

#endif
