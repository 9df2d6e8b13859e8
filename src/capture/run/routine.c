#include "capture/run/routine.h"

#include <stdbool.h>

#include "base/util.h"
#include "capture/core/watch.h"

enum { REHEARSALS = 8, SHORTEST_SUSPENSION = 16 };
/* Primes, so that they do not keep step with an epoch. */
enum { STEPS_BETWEEN_CHECKS = 31, STEPS_BETWEEN_LATE_CHECKS = 127 };

EVENT_DATA struct routine routine;
uint32_t routine_cues[ROUTINE_EVENTS];

static STEP_DATA struct {
    uint32_t length;
    bool has_strayed;
    uint64_t repeats;
} script;
static uint32_t stacks[ROUTINE_EVENTS];

/* Under the lock. */
static struct {
    uint64_t steps, count, change, highest;
    uint64_t surprise_step, suspension;
} remains;
static STEP_DATA atomic_bool is_suspended;

void routine_learn(uint32_t cue, uint64_t stack, uint32_t answer)
{
    uint32_t position = routine.position;
    if (position >= ROUTINE_EVENTS) return;
    routine.position = position + 1;
    if (stacks[position] != (uint32_t)stack) {
        stacks[position] = (uint32_t)stack;
        script.has_strayed = true;
        routine.trusted = 0;
    }
    routine_cues[position] = cue | answer;
}

void routine_next_step(void)
{
    script.repeats = script.has_strayed || routine.position != script.length ? 0 : script.repeats + 1;
    script.length = routine.position;
    script.has_strayed = false;
    bool is_checked = script.repeats < 2 * (uint64_t)STEPS_BETWEEN_LATE_CHECKS
                          ? script.repeats % STEPS_BETWEEN_CHECKS == 0
                          : script.repeats % STEPS_BETWEEN_LATE_CHECKS == 0;
    bool is_trusted =
        script.repeats >= REHEARSALS && !is_checked && !atomic_load_explicit(&is_suspended, memory_order_relaxed);
    routine.trusted = is_trusted ? script.length : 0;
    routine.position = 0;
}

void routine_note_remains(uint64_t count)
{
    uint64_t change = count - remains.count, calm = ++remains.steps - remains.surprise_step;
    if (count > remains.highest && change != remains.change) {
        remains.suspension = max_u64(remains.suspension, 2 * calm);
        remains.surprise_step = remains.steps;
        calm = 0;
    }
    remains.count = count;
    remains.change = change;
    remains.highest = max_u64(remains.highest, count);
    atomic_store_explicit(&is_suspended, calm < SHORTEST_SUSPENSION + remains.suspension, memory_order_relaxed);
}

void routine_forget(void)
{
    routine.position = routine.trusted = script.length = 0;
    memset(&remains, 0, sizeof remains);
}
