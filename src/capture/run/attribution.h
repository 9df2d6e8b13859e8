/* attribution.h: where a block or a node comes from, read off the calling thread's stack without the GIL.
 *
 * A loop meets the same stacks again and again, so the answers are remembered under a hash of the stack. The journal's
 * owner has a memory of its own, which needs no lock. */
#ifndef CAULK_ATTRIBUTION_H
#define CAULK_ATTRIBUTION_H

#include "capture/run/journal.h"

#include "capture/run/hooks.h"
#include "capture/run/routine.h"

/* These need the lock, which the first may release for a while. `top` may be NULL. */
uint32_t attribution_origin(struct py_frame *top, uint64_t bytes, unsigned device);
uint32_t attribution_site(struct py_frame *top);

/* For attribution_known, in place of a size. */
#define ATTRIBUTION_SITE UINT64_MAX

uint32_t attribution_look_(uint64_t subject, uint32_t cue);

/* Without the lock: the origin of a block of this size on the host, or the site. 0 for a stack that is new, and on any
 * thread but the journal's owner. The routine counts on one call for each event. */
static inline uint32_t attribution_known(uint64_t subject)
{
    if (!journal_is_mine()) return 0;
    uint32_t cue = routine_cue(subject, hooks_current_phase()), answer = routine_recall(cue);
    return answer ? answer : attribution_look_(subject, cue);
}

/* Lets the wait for what attribution_known reads, and for the journal's coming lines, overlap with other work. */
static inline __attribute__((always_inline)) void attribution_prefetch(void)
{
    if (!journal_is_mine()) return;
    routine_prefetch();
    journal_prefetch();
}

/* With the GIL and without the lock: sites_here and sites_user_line, for callers that come at every step. */
uint32_t attribution_site_here(void);
uint32_t attribution_user_line(void);

/* Around a call during which this thread's present frames cannot move, so that they are read only once. */
void attribution_pin_stack(void);
void attribution_unpin_stack(void);

#endif
