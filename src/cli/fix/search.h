/* search.h: what `caulk fix` has run and found so far. */
#ifndef CAULK_FIX_SEARCH_H
#define CAULK_FIX_SEARCH_H

#include "cli/trials/diffs.h"
#include "cli/trials/trials.h"

enum { MAX_REJECTIONS = 6 };

/* A finding that a proven patch cures. */
struct cure {
    const struct finding *finding;
    const char *title, *remark;
};

/* A change that a trial has shown to be wrong, or to be no cure. */
struct rejection {
    const char *title, *reason;
};

/* A proven patch to an installed package. It is for the package's makers, and caulk never applies it. */
struct upstream {
    const struct finding *finding;
    const char *title, *remark;
    const char *unrun;  /* the package's lines that it bears on and that the program never ran, or NULL */
    const char *root;   /* where the package is installed */
    struct patch patch; /* its files alone */
    const struct trial *before, *after;
    struct sameness sameness;
    struct diffs diffs;
};

/* A finding that has no cure in the user's files. */
struct suggestion {
    const struct finding *finding;
    const char *obstacle;        /* why nothing could be tried, or NULL */
    const char *title, *changes; /* of the best change that is the user's to make; NULL without one */
    struct patch patch;          /* that change alone */
    bool was_measured;           /* to cure the finding */
    struct diffs diffs;
    struct rejection rejections[MAX_REJECTIONS];
    size_t rejection_count;
    bool is_cured_upstream;
};

/* A version of the program, and how it ran. */
struct version {
    struct patch patch;
    const struct trial *trial;
    struct sameness sameness;
    const char *title, *remark;
    const char *root, *unrun; /* as in struct upstream */
    bool reorders, is_callers_duty;
    bool leaves_some; /* of the fault, though little enough to be proven */
};

struct search {
    struct trials trials;
    const struct trial *original, *again;
    struct version best;
    struct diffs diffs; /* of that */
    VEC(struct cure) cures;
    VEC(struct suggestion) suggestions;
    VEC(struct upstream) upstreams;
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
/* At the end: those of the best version, of each suggestion, and of each package. */
int search_make_diffs(struct search *search, struct err *err);
void search_free(struct search *search);

#endif
