/* proposals.h: asks python/caulk/fit where the program's knobs are, and to turn some of them. */
#ifndef CAULK_CLI_PROPOSALS_H
#define CAULK_CLI_PROPOSALS_H

#include "cli/fit/fitting.h"

/* Fills the planner's moves from what that trial, which had the cure's patch, saw. */
int proposals_list(struct fitting *fitting, const struct measure *seen, struct err *err);
/* The cure with the choice's moves. *out has no `change` if they cannot be made together. */
int proposals_make(struct fitting *fitting, const struct choice *choice, struct option *out, struct err *err);

#endif
