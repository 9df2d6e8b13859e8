/* invocation.h: what `caulk fix` and `caulk fit` both take from the command line, and do around their trials. */
#ifndef CAULK_INVOCATION_H
#define CAULK_INVOCATION_H

#include <time.h>

#include "cli/command.h"
#include "cli/trials/trials.h"

struct invocation {
    struct trials_options trials;
    const char *json_path; /* may be NULL */
    bool applies;
    struct timespec start; /* a file that has changed since is not overwritten */
};

/* Takes the program, the machine, --steps, --json, --apply and --allow-network. Returns the exit status. */
int invocation_parse(struct invocation *out, const struct arguments *arguments, const char *command);
bool invocation_json_takes_stdout(const struct invocation *invocation);
/* Writes the patch into the user's files, if that was asked for and the work was not interrupted. */
int invocation_apply(const struct invocation *invocation, const struct trials *trials, const struct patch *patch,
                     bool *was_applied, struct err *err);
/* If it was asked for, even after a failure. An earlier `result` other than 0 is returned, and keeps its `err`. */
int invocation_write_json(const struct invocation *invocation, const struct text *json, int result, struct err *err);

#endif
