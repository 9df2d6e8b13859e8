#include "report/export/reading.h"

#include <errno.h>

#include "base/err.h"
#include "base/util.h"

struct visit {
    trace_visitor *visitor;
    void *context;
    bool has_history;
};

static void visit_one(void *context, const struct trace *trace, const struct rec_end *launcher)
{
    struct visit *visit = context;
    visit->has_history |= !trace->snapshot || trace->snapshot->events.count;
    visit->visitor(visit->context, trace, launcher);
}

int export_visit(const struct traces *traces, trace_visitor *visitor, void *context, struct err *err)
{
    struct visit visit = {visitor, context};
    int result = traces->visit(traces->source, visit_one, &visit, err);
    if (result || visit.has_history) return result;
    return err_set(err, -ENODATA,
                   "cannot export %s: it has no history; call torch.cuda.memory._record_memory_history() first",
                   traces->name);
}

uint64_t export_anatomy_time(const struct trace *trace, const struct rec_anatomy *anatomy)
{
    bool has_census = anatomy->census && anatomy->census <= trace->censuses.count;
    uint64_t time_us = has_census ? trace->censuses.at[anatomy->census - 1].head.time_us : 0;
    uint64_t ended_steps = excess(anatomy->step, anatomy->kind != ANATOMY_STEP);
    vec_each (sample, &trace->samples)
        if (sample->clock == anatomy->clock && sample->step <= ended_steps) time_us = max_u64(time_us, sample->time_us);
    return time_us;
}
