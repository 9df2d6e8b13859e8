#include "capture/ledger/answers.h"

#include "base/util.h"

enum { FIRST_SLOTS = 256 };

static void enter(struct answers *answers, uint32_t position)
{
    uint64_t at = answers->all[position] >> ANSWER_BITS;
    while (answers->slots[at & answers->mask]) at++;
    answers->slots[at & answers->mask] = (uint16_t)position;
}

static void resize(struct answers *answers, uint32_t slots)
{
    memset(answers->slots, 0, (answers->mask + 1) * sizeof *answers->slots);
    answers->mask = slots - 1;
    for (uint32_t position = 1; position <= answers->count; position++) enter(answers, position);
}

void answers_add(struct answers *answers, uint64_t question, uint32_t answer)
{
    if (!answer || answer > MAX_ANSWER) return;
    if (answers->count + 1 == MAX_ANSWERS) answers->count = 0;
    if (!answers->count) resize(answers, FIRST_SLOTS);
    if (4 * answers->count > answers->mask && answers->mask + 1 < COUNT_OF(answers->slots))
        resize(answers, 2 * (answers->mask + 1));
    answers->all[++answers->count] = (question & ~(uint64_t)MAX_ANSWER) | answer;
    enter(answers, answers->count);
}
