/* attempt.h: tries candidates on one finding until one is proven. */
#ifndef CAULK_FIX_ATTEMPT_H
#define CAULK_FIX_ATTEMPT_H

#include "cli/fix/search.h"

struct attempt {
    struct search *search;
    const struct finding *goal;
    struct version best; /* its trial is NULL until a candidate is proven */
    struct suggestion suggestion;
    struct err *err;
};

/* On top of the search's best version. `own`, if it is not NULL, takes the place of caulk's candidates. */
int attempt_cure(struct attempt *attempt, struct candidate *own);

#endif
