#include "report/export/history.h"

#include <errno.h>

#include "base/err.h"
#include "report/export/export.h"

/* The history may begin late, so the reserve at its start is worked out backwards from the segments at its end. */
struct history history_start(const struct snap_analysis *analysis)
{
    uint64_t reserved = 0, returned = 0;
    vec_each (event, &analysis->device->events) {
        reserved += snap_bytes_reserved(event);
        returned += snap_bytes_returned(event);
    }
    return (struct history){.analysis = analysis,
                            .in_use = analysis->levels.at[0],
                            .reserved = excess(analysis->reserve.reserved + returned, reserved)};
}

bool history_next(struct history *history)
{
    const struct snap_analysis *analysis = history->analysis;
    if (history->moment == analysis->device->events.count) return false;
    history->event = &analysis->device->events.at[history->moment++];
    history->in_use = analysis->levels.at[history->moment];
    history->reserved =
        excess(history->reserved + snap_bytes_reserved(history->event), snap_bytes_returned(history->event));
    return true;
}

const struct snap_site *history_site(const struct history *history, const struct snap_model *model)
{
    const struct snap_site *site = &model->sites.at[model->stacks.at[history->event->stack].site];
    return site->file ? site : NULL;
}

int export_snapshot(const struct export_format *format, const struct snapshot *snapshot, struct text *out,
                    struct err *err)
{
    size_t events = 0;
    vec_each (analysis, &snapshot->devices) events += analysis->device->events.count;
    if (!events)
        return err_set(err, -ENODATA, "it has no history; call torch.cuda.memory._record_memory_history() first");
    format->from_snapshot(snapshot, out);
    return 0;
}
