/* planner.h: which moves to try next, from what the trials so far have needed.
 *
 * Each trial that did not fit leaves a load, and a choice is predicted to need the most that any of those says. So a
 * peak that the first trial hid, such as an evaluation's, counts once it has been met. No choice is given twice. */
#ifndef CAULK_FIT_PLANNER_H
#define CAULK_FIT_PLANNER_H

#include "base/vec.h"
#include "diagnose/load.h"
#include "fit/moves.h"

enum lesson_kind { LESSON_FITS, LESSON_TOO_LARGE, LESSON_FAILS };

struct lesson {
    enum lesson_kind kind;
    struct choice choice;
    struct load load; /* of one that was too large; zeros if it is not known */
    uint64_t refused; /* the request of a forward pass that it died of, or 0 */
};

struct planner {
    VEC(struct move) moves; /* those that a user would make first come first */
    VEC(struct lesson) lessons;
    uint64_t room; /* for tensors */
};

uint64_t planner_predict(const struct planner *planner, const struct choice *choice);
/* The cheapest that should fit, and has not all the knobs of one that did. False if there is none. */
bool planner_next(const struct planner *planner, struct choice *out);
/* The one that should need the least. False if that is no less than what one that was too large needed. */
bool planner_last_resort(const struct planner *planner, struct choice *out);
/* After a failure, the least trusted move of the choice is given up, with its family. So is a batch whose size has
 * made no difference to a large request. */
void planner_learn(struct planner *planner, struct lesson lesson);
void planner_ban(struct planner *planner, const struct move *move);
void planner_free(struct planner *planner);

/* Lower is better: harm to training first, then time, then the number of changes. */
double choice_price(const struct choice *choice);

#endif
