/* finding.h: how a rule states what it has found. */
#ifndef CAULK_FINDING_H
#define CAULK_FINDING_H

#include "diagnose/evidence.h"

/* The pointer is valid until the next finding is added. */
struct finding *finding_add(const struct evidence *e, enum severity severity, const char *cause);
void finding_fact(const struct evidence *e, struct finding *finding, const char *label, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void finding_add_holder(const struct evidence *e, struct finding *finding, const char *path);
/* Adds the path to `target`, and those of the other places that keep it. */
struct keepers finding_trace_holders(const struct evidence *e, struct finding *finding, const struct retention *r,
                                     uint32_t holder, uint32_t target);
/* "`output` and `loss`" */
const char *finding_name_keepers(const struct evidence *e, const struct retention *r, const struct keepers *keepers);

#endif
