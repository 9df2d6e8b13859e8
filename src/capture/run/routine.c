#include "capture/run/journal.h"

#include "capture/run/routine.h"

#include "capture/core/lock.h"
#include "capture/ledger/ledger.h"
#include "capture/run/attribution.h"

enum { FIRST_WAIT = 32, MOST_DOUBLINGS = 32 };

static struct {
    uint64_t bytes, nodes, repeats;
    unsigned doublings;
    struct call {
        uint32_t site, origin;
    } calls[PHASE_COUNT];
} routine;

static bool is_routine(void)
{
    return routine.repeats >= (uint64_t)FIRST_WAIT << routine.doublings;
}

static void begin(enum phase phase, uint32_t site)
{
    struct call *call = &routine.calls[phase];
    if (call->site != site) {
        lock_take();
        *call = (struct call){site, origins_add(&(struct origin){.site = site, .phase = (uint8_t)phase}, 0)};
        lock_release();
    }
    journal_pen.routine_origins[phase] = (uint16_t)call->origin;
}

void routine_begin_backward(uint32_t site)
{
    if (!journal_pen.thread) return;
    lock_take();
    uint64_t bytes = blocks.live, node_count = nodes.live;
    lock_release();
    bool repeats = bytes == routine.bytes && node_count == routine.nodes;
    if (!repeats && is_routine() && routine.doublings < MOST_DOUBLINGS) routine.doublings++;
    routine.repeats = repeats ? routine.repeats + 1 : 0;
    routine.bytes = bytes;
    routine.nodes = node_count;
    routine_end(PHASE_OPTIMIZER);
    if (is_routine()) begin(PHASE_BACKWARD, site);
}

void routine_begin_optimizer(void)
{
    if (journal_pen.thread && is_routine() && watching()) begin(PHASE_OPTIMIZER, attribution_user_line());
}

void routine_end(enum phase phase)
{
    journal_pen.routine_origins[phase] = 0;
}
