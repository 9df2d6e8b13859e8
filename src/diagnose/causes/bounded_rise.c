/* bounded_rise.c: the notes that say what a harmless rise was. */
#include "diagnose/bounds.h"
#include "diagnose/causes/rule.h"

void cause_bounded_rise(const struct evidence *e, const struct contents *c)
{
    const struct holder *holder = c->holder;
    const struct trend *trend = &holder->trend;
    bool is_state = EXCEEDS(c->all->state_bytes, MAIN_SHARE, holder->bytes);
    /* A value that changes size with its batch, and the state that the first steps make, are no news. */
    if (holder->risen < NOTABLE_BYTES || (holder->is_value && trend->gains < SURE_GAINS) ||
        (is_state && !holder->bound))
        return;
    if (trend->shape == SHAPE_CYCLIC && (holder->is_value || trend->period < SURE_GAINS)) return;
    if (trend->shape == SHAPE_LEVELLED && trend->last_gain <= WARM_UP_STEPS) return;

    uint64_t length = bounds_items(e, (struct sighting){c->r, holder->vertex});
    struct message what = {FINDING_FILLED, .step = to_u64(trend->last_gain)};
    if (trend->shape == SHAPE_CYCLIC)
        what.kind = FINDING_EMPTIED;
    else if (holder->bound > length && length && trend->shape != SHAPE_LEVELLED)
        what = MESSAGE(FINDING_FILLING, .count = length, .limit = holder->bound,
                       .whole = holders_bytes_with(holder, holder->bound));
    else if (trend->shape == SHAPE_SLOWING)
        what.kind = FINDING_LEVELLING;
    else if (trend_breaks_off(trend, (double)e->steps))
        what.kind = FINDING_OUT_OF_SIGHT;
    struct finding *note = contents_finding(e, c, what, holder->vertex);
    /* The keys of an optimizer's state are the model's weights. */
    if (is_state) note->what.bytes = note->bytes = c->all->state_bytes;
    lines_keep_at(e, note, lines_that_adds(e, holder->key));
}
