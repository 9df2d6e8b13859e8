/* lock.h: one lock guards all of the library's tables. A thread may take it again. */
#ifndef CAULK_CARD_LOCK_H
#define CAULK_CARD_LOCK_H

void tables_lock(void);
void tables_unlock(void);
/* In a forked child, whose thread is not the one that took the lock. */
void tables_renew_lock(void);

#endif
