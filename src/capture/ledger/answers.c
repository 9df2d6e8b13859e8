#include "capture/ledger/answers.h"

#include "base/util.h"

static uint16_t *slot_of(struct answers *answers, uint64_t question)
{
    size_t at = question % COUNT_OF(answers->slots);
    while (answers->slots[at] && answers->all[answers->slots[at]].question != question)
        at = (at + 1) % COUNT_OF(answers->slots);
    return &answers->slots[at];
}

static const struct answer *move_to(struct answers *answers, uint32_t position)
{
    answers->all[answers->last].next = position;
    answers->last = position;
    return &answers->all[position];
}

__attribute__((noinline)) const struct answer *answers_search(struct answers *answers, uint64_t question)
{
    uint32_t position = *slot_of(answers, question);
    return position ? move_to(answers, position) : NULL;
}

void answers_add(struct answers *answers, uint64_t question, uint32_t value)
{
    if (answers->count + 1 == MAX_ANSWERS) memset(answers, 0, sizeof *answers);
    answers->all[++answers->count] = (struct answer){question, value, 0};
    *slot_of(answers, question) = (uint16_t)answers->count;
    move_to(answers, answers->count);
}
