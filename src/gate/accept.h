/* accept.h: marks the leaks and wastes that their owner has accepted on purpose. It never removes a finding. */
#ifndef CAULK_ACCEPT_H
#define CAULK_ACCEPT_H

#include "diagnose/diagnosis.h"

/* Accepts the findings that match all that it gives. What it leaves out is NULL or 0. */
struct config_entry {
    const char *cause, *file, *function, *code, *holder, *reason;
    uint64_t max_size;
    size_t line;
};

/* The [tool.caulk] table of pyproject.toml. A zeroed one accepts nothing. */
struct config {
    const char *path, *folder; /* NULL without a table */
    VEC(struct config_entry) entries;
    struct arena arena;
};

/* By `# caulk: accept` in the source as it ran. For one process's diagnosis, before it is merged. */
void accept_by_comments(struct diagnosis *process, const struct trace *trace);
/* By [tool.caulk]. For a whole run's diagnosis. */
void accept_by_config(struct diagnosis *run, const struct config *config);

#endif
