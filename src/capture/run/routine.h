/* routine.h: spares the journal's owner the look at its stack, while its steps only repeat.
 *
 * Each step's allocations and births are written down in order, with their stacks. Once several steps in a row have had
 * the same stacks, the next are taken to follow that script: an event of the expected kind, phase and rough size gets
 * the script's answer unseen. Any other is looked at, and if its stack is not the script's, the routine is over.
 *
 * Other code might act out the script for a while. So some steps are looked at all the same, and a step that leaves
 * more behind than its forerunners did suspends the routine for so long that its next repetition is seen.
 *
 * Only the owner calls these, unless it says otherwise. They are safe while a watch's end zeroes the statics. */
#ifndef CAULK_ROUTINE_H
#define CAULK_ROUTINE_H

#include <stdatomic.h>

#include "capture/core/hot.h"
#include "capture/ledger/answers.h"

enum { ROUTINE_EVENTS = 1 << 16 }; /* the rest of a longer step is always looked at */

extern struct routine {
    uint32_t position, trusted; /* events of this step so far, and how many may go unseen */
} routine;
extern uint32_t routine_cues[ROUTINE_EVENTS]; /* what to expect, above the answer */

/* `subject` is a size, or a number too large to be one. */
static inline uint32_t routine_cue(uint64_t subject, unsigned phase)
{
    return ((uint32_t)__builtin_clzll(subject | 1) << 2 | phase) << ANSWER_BITS;
}

static inline __attribute__((always_inline)) void routine_prefetch(void)
{
    __builtin_prefetch(&routine_cues[(routine.position + 24) % ROUTINE_EVENTS]);
}

/* The script's answer for the next event, or 0; routine_learn must then follow. */
static inline uint32_t routine_recall(uint32_t cue)
{
    uint32_t position = routine.position;
    uint32_t answer = MOSTLY(position < routine.trusted) ? routine_cues[position] ^ cue : 0;
    if (RARELY(answer - 1 >= MAX_ANSWER)) return 0;
    routine.position = position + 1;
    return answer;
}

/* `stack` is a hash, which is the same for any size. The answer may be 0. */
void routine_learn(uint32_t cue, uint64_t stack, uint32_t answer);
void routine_next_step(void);
/* For whoever books the end of a step, under the lock: how many blocks and nodes it has left alive. */
void routine_note_remains(uint64_t count);
void routine_forget(void);

#endif
