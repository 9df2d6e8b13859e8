/* accept.h: marks the leaks and wastes that their owner has accepted on purpose. It never removes a finding. */
#ifndef CAULK_ACCEPT_H
#define CAULK_ACCEPT_H

#include "diagnose/diagnosis.h"

struct config;

/* By `# caulk: accept` in the source as it ran. For one process's diagnosis, before it is merged. */
void accept_by_comments(struct diagnosis *process, const struct trace *trace);
/* By [tool.caulk]. For a whole run's diagnosis. */
void accept_by_config(struct diagnosis *run, const struct config *config);

#endif
