/* history.h: one device's totals, event by event, through a snapshot's history. */
#ifndef CAULK_EXPORT_HISTORY_H
#define CAULK_EXPORT_HISTORY_H

#include "snapshot/analysis.h"

/* The state after the first `moment` events. */
struct history {
    const struct snap_analysis *analysis;
    const struct snap_event *event; /* the last of them, or NULL */
    size_t moment;
    uint64_t in_use, reserved;
};

struct history history_start(const struct snap_analysis *analysis);
/* False at the end. */
bool history_next(struct history *history);
/* The line to which the last event is charged, or NULL. */
const struct snap_site *history_site(const struct history *history, const struct snap_model *model);

#endif
