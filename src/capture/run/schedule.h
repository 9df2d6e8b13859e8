/* schedule.h: decides when to take a census, how far it goes, and when to sample malloc. Needs the GIL.
 *
 * Censuses are spaced geometrically, closer while memory is rising, and within a budget of time. Most cover only what
 * the user's names reach, which takes milliseconds. A full one is taken when growth is out of that reach. */
#ifndef CAULK_SCHEDULE_H
#define CAULK_SCHEDULE_H

#include <stdbool.h>

#include "capture/run/overdue.h"

/* One for each clock. A zeroed schedule is a new one. */
struct schedule {
    uint64_t last_step, looked_step; /* of the last census, and of the last sample that was judged */
    uint64_t last_in_use, last_free, rising_censuses;
    struct rec_census previous;
    struct overdue overdue;
    /* The census at which each kind of hidden memory began to rise, and in how many it has risen since. */
    struct rise {
        uint64_t step, bytes, censuses, last_step;
        uint64_t last_rate, nodes; /* bytes a step in the last of them, and the nodes alive at its start */
    } hidden_tensors, hidden_heap;
    uint64_t rises_with_objects; /* of the heap, in a row */
    uint64_t crest;              /* the hidden heap before its last small fall since a full census */
    /* The most hidden tensors that a census saw, the step's least tensor bytes then, and whether those fell since. */
    struct tooth {
        uint64_t bytes, level;
        bool fell;
    } tooth;
    uint64_t most_at_full, fulls_at_tops;
    uint64_t least_hidden, last_full_step, fulls, hidden_at_full, heap_at_full, found_at_full;
    /* How much of the hidden heap's rise between the last two full censuses they found. */
    enum { FOUND_UNKNOWN, FOUND_LITTLE, FOUND_SOME, FOUND_MOST } found;
};

/* Whether a step that reached this peak should be sampled, and get a census, out of turn. */
bool schedule_is_record(uint64_t peak_bytes);
/* Whether the step's sample should have the heaps' totals, and be judged. */
bool schedule_wants_heaps(const struct schedule *schedule, uint64_t step);
/* Whether the budgets, or the wide spacing of a level run, keep a rise from the census that it has earned. */
bool schedule_is_overdue(const struct schedule *schedule, uint64_t clock);
/* Judges a sample, with the peak of the step if that was a whole one, and else 0. One that is asked for gets a census
 * whatever the budget. True if it took one. */
bool schedule_step(struct schedule *schedule, const struct rec_sample *sample, uint64_t peak_bytes, bool is_asked);
/* Takes a census for a reason that arose in the middle of a step, if it is urgent or the budget allows. */
bool schedule_extra(struct rec_census *head, bool is_urgent);
/* Whether a forked process has copied markedly more of its parent's pages since this last said so. That raises its
 * private size with nothing allocated. */
bool schedule_has_copied(uint64_t private_bytes);
/* Whether this clock's last census had few objects to walk. */
bool schedule_is_quick(const struct schedule *schedule);
/* Whether memory has risen of late. */
bool schedule_is_alert(void);
void schedule_forget(void);

#endif
