/* states.h: how far the contents of each storage can be trusted.
 *
 * A storage on the card is blank from its allocation until an operator writes it. One on the host is known, unless it
 * is hollow: left unwritten, to save the time and memory of a large model's weights. Thread-safe. */
#ifndef CAULK_CARD_VALUES_STATES_H
#define CAULK_CARD_VALUES_STATES_H

#include "card/values/abi.h"

/* A result is as doubtful as the worst of its inputs, and those are in this order. */
enum state {
    STATE_KNOWN,
    STATE_ASSUMED, /* computed, from the stand-in of an unknown value */
    STATE_UNKNOWN,
    STATE_BLANK,
};

static inline enum state state_worse(enum state a, enum state b)
{
    return a > b ? a : b;
}

void states_init(void);
enum state states_of(const struct tensor *tensor);
void states_set(const struct tensor *tensor, enum state state);
/* See lineage.h. 0 where there is none. */
uint64_t states_lineage(const struct tensor *tensor);
void states_set_lineage(const struct tensor *tensor, uint64_t lineage);
/* The address has just been allocated. */
void states_forget(const void *storage);
/* For a copy from one storage of the card to the start of another. Returns whether it has contents to copy. */
bool states_copy(const void *to, const void *from);
/* Makes a storage of the host unknown, and gives its pages back. It then reads as zeros. */
void states_hollow(const struct tensor *tensor);
/* A kernel ran outside any operator, and may have written anywhere: no weight or activation is known any more. */
void states_doubt_all(void);

#endif
