/* answers.h: the kinds of trapped system call, and the file that answers each. */
#ifndef CAULK_TRIAL_ANSWERS_H
#define CAULK_TRIAL_ANSWERS_H

#include <stdbool.h>

struct call {
    long number, arguments[6];
};

/* Each sets *result, and errno with it, if the call is of its kind. */
bool changes_answer(struct call *call, long *result);
bool network_answer(struct call *call, long *result);
bool neighbours_answer(struct call *call, long *result);

#endif
