/* requests.h: a server's steps, which are worth a verdict only if they are its work on requests. */
#ifndef CAULK_DIAGNOSE_REQUESTS_H
#define CAULK_DIAGNOSE_REQUESTS_H

#include "diagnose/evidence.h"

/* Once the clock is chosen: sets how many requests its steps stand for, and the unit where a step is one. */
void requests_count(const struct evidence *e);
/* After that: whether it is a server, and its steps, if any, only set it up. */
bool requests_are_missing(const struct evidence *e);

#endif
