/* ledger.h: counts what each process holds of each card, and keeps the record of card/record.h.
 *
 * The processes of one run share the cards, and what a dead one held is free again. */
#ifndef CAULK_CARD_LEDGER_H
#define CAULK_CARD_LEDGER_H

#include <stdbool.h>

#include "card/record.h"

enum ledger_use { LEDGER_ALLOCATED, LEDGER_OUTSIDE };

int ledger_open(const struct card *card, struct err *err);
void ledger_forget_parent(void);

/* False if the card has no room. */
bool ledger_take(unsigned slot, uint64_t bytes, enum ledger_use use);
void ledger_give_back(unsigned slot, uint64_t bytes, enum ledger_use use);
uint64_t ledger_free_bytes(unsigned slot);

struct ledger_holder {
    unsigned pid;
    uint64_t bytes;
};

/* Returns how many there are. */
unsigned ledger_holders(unsigned slot, struct ledger_holder out[CARD_MOST_PROCESSES]);

/* Returns the bytes. */
uint64_t ledger_note_workspace(enum card_workspace kind, uint64_t bytes);
/* False if the call was noted before. */
bool ledger_note_unsupported(const char *call);

#endif
