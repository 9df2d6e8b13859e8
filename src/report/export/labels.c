#include "report/export/labels.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/util.h"

const char *label_process(struct arena *arena, const struct trace *trace)
{
    if (trace->snapshot) return arena_printf(arena, "device %" PRIu64, trace->snapshot->device % SNAPSHOT_FIRST_DEVICE);
    const struct rec_process *process = &trace->process;
    struct text name = {0};
    if (process->rank) text_printf(&name, "rank %" PRIu64 " ", process->rank - 1);
    if (process->worker) text_printf(&name, "worker %" PRIu64 " ", process->worker - 1);
    if (!name.count) text_printf(&name, "%s ", process_role(&trace->process));
    text_printf(&name, "(pid %" PRIu64 " on %s)", process->pid, trace_string(trace, process->host));
    return arena_take(arena, &name);
}

const char *label_clock(struct arena *arena, uint64_t clock)
{
    if (!clock_is_loop(clock)) return clock_unit(clock);
    return arena_printf(arena, "loop %" PRIu64 " turn", clock - CLOCK_FIRST_LOOP + 1);
}

const char *label_census_kind(uint64_t kind)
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

const char *label_as_utf8(struct arena *arena, const char *string)
{
    struct text valid = {0};
    while (*string) text_put_utf8(&valid, utf8_take(&string));
    return arena_take(arena, &valid);
}
