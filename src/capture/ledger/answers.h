/* answers.h: a cache for questions that tend to come in the same order each time round.
 *
 * A hash table's slot that is used once a step has left the processor's caches by the next. These lie in the order of
 * their first asking, and each knows which came after it last time.
 *
 * Invariant: entry 0 is unused, and half the slots stay 0. A zeroed cache is empty, and one that is being zeroed can
 * still be searched. Otherwise it is not thread-safe. */
#ifndef CAULK_ANSWERS_H
#define CAULK_ANSWERS_H

#include <stddef.h>
#include <stdint.h>

enum { MAX_ANSWERS = 1 << 15 };

struct answers {
    uint32_t last, count;
    struct answer {
        uint64_t question; /* a hash, and never 0 */
        uint32_t value, next;
    } all[MAX_ANSWERS];
    uint16_t slots[2 * MAX_ANSWERS];
};

/* NULL if it is not there. */
const struct answer *answers_search(struct answers *answers, uint64_t question);
/* Forgets all the others once it is full. */
void answers_add(struct answers *answers, uint64_t question, uint32_t value);

/* The same as answers_search. */
static inline const struct answer *answers_find(struct answers *answers, uint64_t question)
{
    uint32_t expected = answers->all[answers->last].next;
    if (answers->all[expected].question != question) return answers_search(answers, question);
    answers->last = expected;
    __builtin_prefetch(&answers->all[answers->all[expected].next]);
    return &answers->all[expected];
}

#endif
