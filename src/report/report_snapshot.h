/* report_snapshot.h: what a PyTorch snapshot adds to a report. `device` is a member of its diagnosis. */
#ifndef CAULK_REPORT_SNAPSHOT_H
#define CAULK_REPORT_SNAPSHOT_H

#include "base/json.h"
#include "diagnose/snapshot.h"
#include "report/passage.h"

/* These are empty where there is nothing to say. */
struct passage report_snapshot_failure(struct arena *arena, const struct diagnosis *device);
struct passage report_snapshot_suspects(struct arena *arena, const struct diagnosis *device);
struct passage report_snapshot_reserve(struct arena *arena, const struct diagnosis *device);

/* Each device's suspects, reserve and lines, and how to learn more. */
void report_snapshot_text(const struct diagnosis *diagnosis, struct terminal *t);
/* Adds to the open array. The verdict allows for them, so they are not among the diagnosis's own. */
void report_snapshot_blind_spots(const struct diagnosis *diagnosis, struct json *json);

#endif
