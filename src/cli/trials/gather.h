/* gather.h: reads what a trial that has ended computed, printed and wrote. */
#ifndef CAULK_GATHER_H
#define CAULK_GATHER_H

#include "cli/trials/sandbox.h"
#include "fix/proof.h"

void gather_results(struct sandbox *sandbox, struct trial *out);
/* The rest. `errors` is its stderr. It fails only if caulk is interrupted. */
int gather_outputs(struct sandbox *sandbox, const char *errors, struct trial *out, struct err *err);

#endif
