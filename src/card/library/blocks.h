/* blocks.h: the address space that stands for the cards' memory, and the host's memory that CUDA knows of.
 *
 * A block is ordinary private memory, so a page that nobody writes costs nothing. */
#ifndef CAULK_CARD_BLOCKS_H
#define CAULK_CARD_BLOCKS_H

#include "card/library/api.h"
#include "card/library/ranges.h"

#define GRANULE (UINT64_C(2) << 20) /* in which the driver hands out memory */

enum block_kind {
    BLOCK_NONE, /* the host's ordinary memory */
    BLOCK_PINNED,
    BLOCK_REGISTERED, /* the program's own memory, pinned where it is */
    BLOCK_MANAGED,    /* moves to the host when the card is full, so no card counts it */
    BLOCK_DEVICE,
    BLOCK_POOLED,   /* by cudaMallocAsync */
    BLOCK_RESERVED, /* addresses only, which the program maps memory to */
};

/* NULL if the address space has no room. */
void *blocks_map(size_t size, enum block_kind kind, int device);
/* Removes the block of that kind that starts there. False if there is none. */
bool blocks_unmap(void *start, enum block_kind kind);
/* False if a part of it is a block already. */
bool blocks_register(void *start, size_t size);
struct range blocks_find(const void *address);
void blocks_set_device(const void *address, int device);

static inline bool block_is_on_device(struct range block)
{
    return block.kind >= BLOCK_MANAGED;
}

#endif
