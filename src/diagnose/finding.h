/* finding.h: how a rule states what it has found. */
#ifndef CAULK_FINDING_H
#define CAULK_FINDING_H

#include "diagnose/evidence.h"

/* Its cause and severity are the row's, and its bytes the message's. The pointer is valid until the next is added. */
struct finding *finding_add(const struct evidence *e, struct message what);
/* A leak at the rise's rate. The message gets the rise's bytes, and the step at which it began. */
struct finding *finding_add_rise(const struct evidence *e, struct message what, struct trend rise);
struct finding *finding_add_handles(const struct evidence *e, const struct handles *handles);
void finding_count_handles(const struct evidence *e, struct finding *finding, const struct handles *handles);
void finding_detail(const struct evidence *e, struct finding *finding, struct message detail);
void finding_advise(const struct evidence *e, struct finding *finding, struct message remedy);
void finding_add_holder(const struct evidence *e, struct finding *finding, const char *path);
void finding_add_path(const struct evidence *e, struct finding *finding, const struct retention *r, uint32_t vertex);
/* Adds the path to `target`, and those of the other places that keep it. */
void finding_trace_holders(const struct evidence *e, struct finding *finding, const struct retention *r,
                           uint32_t holder, uint32_t target);

#endif
