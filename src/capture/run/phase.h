/* phase.h: whether the calling thread is in a forward pass, a backward pass or an optimizer's step.
 *
 * Each of the program's threads has its own phase, so a loader's batch is no part of another thread's backward pass.
 * PyTorch's threads, such as the one that runs a device's backward pass, work for whichever pass is running. */
#ifndef CAULK_PHASE_H
#define CAULK_PHASE_H

#include "capture/run/capture.h"

extern THREAD_LOCAL uint8_t phase_own_;
bool phase_thread_is_torchs_(void);

/* Needs no GIL. */
static inline enum phase phase_here(const struct capture *capture)
{
    if (phase_own_ != PHASE_FORWARD || !atomic_load_explicit(&capture->running_passes, memory_order_relaxed))
        return phase_own_;
    return phase_thread_is_torchs_() ? PHASE_BACKWARD : PHASE_FORWARD;
}

/* An optimizer makes no node, unless it is running its closure's forward pass. */
static inline void phase_note_node(void)
{
    if (phase_own_ == PHASE_OPTIMIZER) phase_own_ = PHASE_FORWARD;
}

/* The rest need the GIL, and accept that the watch has ended meanwhile. */
/* Also while an optimizer steps inside it. */
bool phase_is_within_pass(void);
void phase_begin_pass(void);
/* Whether an optimizer has stepped inside it. */
bool phase_end_pass(void);
void phase_begin_optimizer(void);
/* Whether that step is only a part of a backward pass. */
bool phase_end_optimizer(void);

#endif
