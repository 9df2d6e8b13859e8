/* study.h: one process's trace, opened again beside its diagnosis so that it can be drawn. */
#ifndef CAULK_HTML_STUDY_H
#define CAULK_HTML_STUDY_H

#include "diagnose/evidence.h"

/* It points into itself, and cannot be moved. Strings that `e` makes live until it is closed. */
struct study {
    struct evidence e; /* its clock is the one that the diagnosis counts steps by */
    const struct diagnosis *diagnosis;
    struct diagnosis scratch;
};

void study_open(struct study *study, const struct trace *trace, const struct diagnosis *diagnosis);
void study_close(struct study *study);

/* The group at the end of one of the finding's holder paths. `r` is NULL where no census has it, as for native code. */
struct sighting study_find_holder(const struct study *study, const struct finding *finding, const char *path);

#endif
