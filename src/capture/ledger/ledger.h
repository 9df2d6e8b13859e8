/* ledger.h: enters one event in all the books that it concerns. Needs the lock. */
#ifndef CAULK_LEDGER_H
#define CAULK_LEDGER_H

#include "capture/ledger/blocks.h"
#include "capture/ledger/nodes.h"
#include "capture/ledger/origins.h"
#include "capture/ledger/peak.h"
#include "capture/ledger/spans.h"

/* False if the block was known already. */
static inline bool ledger_allocated(const void *address, uint64_t bytes, uint32_t origin, unsigned device,
                                    enum pool pool)
{
    const struct block *block = blocks_add(address, bytes, origin, device, pool);
    if (!block) return false;
    peak_note_allocation(block);
    if (spans_open) spans_note_allocation();
    return true;
}

static inline void ledger_freed(const void *address, enum pool pool)
{
    struct block *block = blocks_take(address, pool);
    if (block) blocks_dispose(block, peak_note_free(block));
}

static inline void ledger_born(struct node_id id, uint32_t site)
{
    nodes_born(id, site, blocks.tick);
    origins_note_node(site);
    peak_note_node();
}

#endif
