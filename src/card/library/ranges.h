/* ranges.h: ranges of addresses, in order. No two overlap. A zeroed list is empty. */
#ifndef CAULK_CARD_RANGES_H
#define CAULK_CARD_RANGES_H

#include <stdint.h>

#include "base/vec.h"

struct range {
    uintptr_t start, end;
    /* The rest means what the list's user wants. */
    int kind, device;
    void *owned;
};

typedef VEC(struct range) ranges;

/* The index of the first range that ends after the address, or the count. */
size_t ranges_after(const ranges *list, uintptr_t address);
/* The range that holds the address, or NULL. Valid until the list next changes. */
struct range *ranges_find(const ranges *list, uintptr_t address);
/* Replaces `removed` ranges at the index by `count` others. */
void ranges_splice(ranges *list, size_t index, size_t removed, const struct range *added, size_t count);

#endif
