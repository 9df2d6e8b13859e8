#include "capture/schedule/step_ends.h"

#include "base/util.h"
#include "capture/core/tuning.h"

static void break_silence(struct silence *silence)
{
    if (silence->ever_broken) silence->longest = max_u64(silence->longest, silence->length);
    silence->length = 0;
    silence->ever_broken = true;
}

static bool outlasts_silence(struct silence *silence, uint64_t patience)
{
    return ++silence->length > patience + 4 * silence->longest || !silence->ever_broken;
}

bool step_ends_seek_loops(struct step_ends *ends)
{
    return outlasts_silence(&ends->allocations_without_backward, ALLOCATIONS_PATIENCE);
}

void step_ends_begin_backward(struct step_ends *ends, uint64_t allocations)
{
    /* The first silence includes all the setting up, so only its forward pass is taken as a measure. */
    if (!ends->allocations_without_backward.ever_broken) ends->allocations_without_backward.longest = allocations;
    break_silence(&ends->allocations_without_backward);
    ends->backward_since = ends->backward_ever = true;
}

bool step_ends_at_backward(struct step_ends *ends)
{
    break_silence(&ends->allocations_without_backward);
    ends->backward_since = true;
    return outlasts_silence(&ends->passes_without_optimizer, PASSES_PATIENCE);
}

/* With several optimizers, the steps are those of one call in the source: the first, until another has overtaken it. */
unsigned step_ends_at_optimizer(struct step_ends *ends, uint32_t site, bool is_first)
{
    break_silence(&ends->passes_without_optimizer);
    break_silence(&ends->allocations_without_backward);
    if (ends->backward_ever && !ends->backward_since) return 0;
    bool is_rival = site != ends->site && !is_first;
    if (is_rival) {
        bool is_second_in_a_row = site == ends->rival_site;
        if (!ends->rival_site) ends->rival_site = site;
        if (!is_second_in_a_row && ++ends->rival_calls < RIVAL_OPTIMIZER_CALLS) return 0;
    }
    ends->site = site;
    ends->rival_site = ends->rival_calls = 0;
    ends->backward_since = false;
    return is_rival ? 2 : 1;
}
