/* answers.h: a cache for questions that come in much the same order each time round.
 *
 * A large hash table's slot that is used once a step has left the processor's caches by the next. So the answers lie in
 * the order of their first asking, and the table of their positions is kept as small as their number allows.
 *
 * Invariant: entry 0 is unused, and half the slots in use stay 0. A zeroed cache is empty, and one that is being zeroed
 * can still be searched. Otherwise it is not thread-safe. */
#ifndef CAULK_ANSWERS_H
#define CAULK_ANSWERS_H

#include <stddef.h>
#include <stdint.h>

enum { MAX_ANSWERS = 1 << 15 };

struct answers {
    uint32_t mask, count;
    uint16_t slots[2 * MAX_ANSWERS];
    uint64_t all[MAX_ANSWERS]; /* the question's high bits, and the answer in the rest */
};

enum { ANSWER_BITS = 18, MAX_ANSWER = (1 << ANSWER_BITS) - 1 };

/* A question is a hash, of which the high 46 bits count. 0 if it is not there. */
static inline uint32_t answers_find(const struct answers *answers, uint64_t question)
{
    for (uint64_t at = question >> ANSWER_BITS;; at++) {
        uint32_t position = answers->slots[at & answers->mask];
        if (!position) return 0;
        if ((answers->all[position] ^ question) <= MAX_ANSWER) return answers->all[position] & MAX_ANSWER;
    }
}

/* Forgets all the others once it is full. An answer of 0 or above MAX_ANSWER is not kept. */
void answers_add(struct answers *answers, uint64_t question, uint32_t answer);

#endif
