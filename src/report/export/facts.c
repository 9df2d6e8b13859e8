#include "report/export/facts.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/util.h"

const char *facts_process(struct arena *arena, const struct trace *trace)
{
    const struct rec_process *process = &trace->process;
    struct text name = {0};
    if (process->rank) text_printf(&name, "rank %" PRIu64 " ", process->rank - 1);
    if (process->worker) text_printf(&name, "worker %" PRIu64 " ", process->worker - 1);
    if (!name.count) text_printf(&name, "%s ", process_role(&trace->process));
    text_printf(&name, "(pid %" PRIu64 " on %s)", process->pid, trace_string(trace, process->host));
    return arena_take(arena, &name);
}

const char *facts_clock(struct arena *arena, uint64_t clock)
{
    if (!clock_is_loop(clock)) return clock_unit(clock);
    return arena_printf(arena, "loop %" PRIu64 " turn", clock - CLOCK_FIRST_LOOP + 1);
}

const char *facts_census_kind(uint64_t kind)
{
    static const char *const names[] = {
        [CENSUS_STEP] = "step",
        [CENSUS_BACKWARD] = "backward",
        [CENSUS_PEAK] = "peak",
        [CENSUS_FAILED_PASS] = "failed backward",
        [CENSUS_OUT_OF_MEMORY] = "out of memory",
        [CENSUS_RELEASE] = "release",
    };
    return kind < COUNT_OF(names) ? names[kind] : "other";
}

uint64_t facts_anatomy_time(const struct trace *trace, const struct rec_anatomy *anatomy)
{
    bool has_census = anatomy->census && anatomy->census <= trace->censuses.count;
    uint64_t time_us = has_census ? trace->censuses.at[anatomy->census - 1].head.time_us : 0;
    uint64_t ended_steps = excess(anatomy->step, anatomy->kind != ANATOMY_STEP);
    vec_each (sample, &trace->samples)
        if (sample->clock == anatomy->clock && sample->step <= ended_steps) time_us = max_u64(time_us, sample->time_us);
    return time_us;
}

const char *facts_utf8(struct arena *arena, const char *string)
{
    struct text valid = {0};
    while (*string) text_put_utf8(&valid, utf8_take(&string));
    return arena_take(arena, &valid);
}
