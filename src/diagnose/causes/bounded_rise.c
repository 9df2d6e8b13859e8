/* bounded_rise.c: the notes that say what a harmless rise was. */
#include "diagnose/causes/causes.h"

#include "diagnose/floors.h"
#include "diagnose/lines.h"

void cause_bounded_rise(const struct evidence *e, const struct contents *c)
{
    const struct holder *holder = c->holder;
    /* A value that changes size with its batch, and the state that the first steps make, are no news. */
    if (holder->risen < MB || (holder->is_value && holder->course.rises < 4) || 3 * c->all->state_bytes > holder->bytes)
        return;
    if (holder->shape == SHAPE_CYCLIC && (holder->is_value || holder->course.longest_climb < 4)) return;
    if (holder->shape == SHAPE_LEVELLED && holder->course.last_rise <= WARM_UP_STEPS) return;

    struct finding *note =
        contents_finding(e, c, holder->shape == SHAPE_CYCLIC ? "cycle-of-program" : "cache-filled", holder->vertex);
    note->severity = SEVERITY_NOTE;
    note->kept_at = evidence_location(e, lines_that_adds(e, holder->key));
    uint64_t length = retention_group(c->r, holder->vertex)->length;
    if (holder->shape == SHAPE_CYCLIC)
        note->title = say(e, "`%s` grows to %s or more, and is emptied again", c->name, BYTES(holder->bytes));
    else if (holder->bound > length && length && holder->shape != SHAPE_LEVELLED)
        note->title = say(e, "`%s` is still filling: %s in %s of at most %s items, so about %s when full", c->name,
                          BYTES(holder->bytes), COUNT(length), COUNT(holder->bound),
                          BYTES((double)holder->bytes * (double)holder->bound / (double)length));
    else if (holder->shape == SHAPE_SLOWING)
        note->title = say(e, "`%s` has filled to %s, and is levelling off", c->name, BYTES(holder->bytes));
    else if (course_breaks_off(&holder->course, (double)e->steps))
        note->title = say(e, "`%s` had grown to %s by step %s, and no later census saw it", c->name,
                          BYTES(holder->bytes), COUNT(to_u64(holder->course.last_seen)));
    else
        note->title = say(e, "`%s` filled to %s by step %s, and has been level since", c->name, BYTES(holder->bytes),
                          COUNT(to_u64(holder->course.last_rise)));
}
