/* peak.h: which blocks were alive at the highest point of the current step, on the device that matters most.
 *
 * Nothing is copied when a new high is set. Blocks are numbered as they are made, so those alive at the peak are the
 * live ones numbered up to it, and those freed since, which the table remembers. */
#ifndef CAULK_PEAK_H
#define CAULK_PEAK_H

#include "capture/ledger/blocks.h"
#include "capture/ledger/origins.h"
#include "capture/ledger/timeline.h"

enum { PEAK_DEVICES = 32 };

struct peak {
    /* Of the window, which is one step. Its `device` is the accelerator with the most in use, or else the host. */
    struct rec_anatomy course;
    uint64_t live; /* on that device */
    uint64_t window, windows_with_nodes;
    uint64_t window_serial, forward_serial, peak_serial; /* forward: 0 until the window's first node */
    uint64_t setup_serial;                               /* blocks up to it predate the first forward pass */
    bool has_backward, has_module_call, knows_input;     /* knows_input: of the forward pass that is running */
    bool is_of_latest_input;
    bool is_evaluating; /* by the names on the latest stack that was looked at */
    struct usage {
        unsigned device;
        uint64_t live;
        uint64_t low, high; /* since the last sample */
    } usages[PEAK_DEVICES]; /* the host's first */
    uint32_t refused_origin;
    uint64_t most_input;                    /* elements, in any step */
    struct dimensions input, earlier_input; /* the latest, and the peak's if that is another */
    struct timeline timeline;               /* of the blocks that were looked at, and have been freed */
};

/* `origin` is NULL for a block that has none. */
void peak_note_allocation(struct peak *peak, struct blocks *blocks, const struct block *block, struct origin *origin);
/* True if the block was alive at the peak, and so must be remembered. */
bool peak_note_free(struct peak *peak, struct block *block);
/* What the model has been called with. True if that is larger than an earlier step's ever was. */
bool peak_note_input(struct peak *peak, const struct dimensions *input);
void peak_note_node(struct peak *peak, const struct blocks *blocks);
/* When a backward pass begins or ends. */
void peak_note_backward(struct peak *peak, bool begins);
/* Makes the moment at which this block could not be had the window's peak, until it is thawed or the window ends. */
void peak_freeze(struct peak *peak, struct blocks *blocks, const struct block *refused, uint32_t site);
void peak_thaw(struct peak *peak);
void peak_next_window(struct peak *peak, struct blocks *blocks);

static inline bool peak_is_frozen(const struct peak *peak)
{
    return peak->course.kind == ANATOMY_OUT_OF_MEMORY;
}

static inline bool peak_predates_step(const struct peak *peak, const struct block *block)
{
    return block->serial <= peak->window_serial || block->serial <= peak->setup_serial;
}

#endif
