#include "capture/schedule/attention.h"

#include "base/util.h"

void attention_next_step(struct attention *attention, uint64_t blocks, bool is_sampled)
{
    uint64_t step = ++attention->steps;
    if (blocks > attention->most_blocks) {
        /* For long enough to see it happen again. */
        uint64_t vigil = SHORTEST_VIGIL + min_u64(2 * (step - attention->last_rise), LONGEST_VIGIL);
        attention->close_until = max_u64(attention->close_until, step + vigil);
        attention->last_rise = step;
    }
    /* An old high must not hide a new rise for good. */
    bool starts_anew = !(step & (step - 1));
    attention->most_blocks = starts_anew ? blocks : max_u64(attention->most_blocks, blocks);
    attention->is_relaxed = step >= CLOSE_STEPS && step >= attention->close_until && !is_sampled;
}
