/* search.h: what `caulk fix` has run and found so far. */
#ifndef CAULK_FIX_SEARCH_H
#define CAULK_FIX_SEARCH_H

#include "cli/trials/diffs.h"
#include "cli/trials/trials.h"

/* A finding that a proven patch cures. */
struct cure {
    const struct finding *finding;
    const char *title, *remark;
};

/* One that has none. */
struct suggestion {
    const struct finding *finding;
    const char *obstacle;        /* why nothing could be tried, or NULL */
    const char *title, *changes; /* of the best change that is the user's to make; NULL without one */
    struct patch patch;          /* that change alone */
    bool was_measured;           /* to cure the finding */
    struct diffs diffs;
};

/* A version of the program, and how it ran. */
struct version {
    struct patch patch;
    const struct trial *trial;
    struct sameness sameness;
    const char *title, *remark;
    bool reorders;
};

struct search {
    struct trials trials;
    const struct trial *original, *again;
    struct version best;
    struct diffs diffs; /* of that */
    VEC(struct cure) cures;
    VEC(struct suggestion) suggestions;
    VEC(struct trial *) kept;
    struct arena arena;
};

static inline bool search_wants(const struct finding *finding)
{
    return finding->severity != SEVERITY_NOTE && !finding->is_accepted;
}

/* It lives as long as the search. */
static inline struct trial *search_new_trial(struct search *search)
{
    struct trial *trial = arena_alloc(&search->arena, 1, sizeof *trial);
    (void)vec_add(&search->kept, trial);
    return trial;
}

/* Runs the program as it is. */
int search_begin(struct search *search, struct err *err);
/* At the end: those of the best version, and of each suggestion. */
int search_make_diffs(struct search *search, struct err *err);
void search_free(struct search *search);

#endif
