/* allocators.h: hears of each new storage, and keeps the values' own host tensors out of the program's accounts. */
#ifndef CAULK_CARD_VALUES_ALLOCATORS_H
#define CAULK_CARD_VALUES_ALLOCATORS_H

#include <stdbool.h>

/* While set, this thread's host tensors come straight from the heap, past any hook or profiler. */
extern _Thread_local bool allocators_are_private;

/* False if PyTorch's allocators are not as expected. */
bool allocators_install(void);

#endif
