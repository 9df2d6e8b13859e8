/* warning.h: decides, from one diagnosis after another, when a running job must be told that memory will run out.
 *
 * One forecast is never enough. It has to be near, and then to come true for a while. */
#ifndef CAULK_WARNING_H
#define CAULK_WARNING_H

#include "diagnose/diagnosis.h"
#include "report/terminal.h"

/* A shorter run has its report soon enough. */
enum { WARNING_LEAST_SECONDS = 10 };

/* The forecast that is being checked. Zeroed, there is none. */
struct warning {
    uint64_t steps, used;
};

/* `last_step` is where the job will be stopped, or 0. If the warning is due, writes it and returns true. */
bool warning_consider(struct warning *warning, const struct diagnosis *run, uint64_t last_step, struct terminal *t);

#endif
