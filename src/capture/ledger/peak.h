/* peak.h: which blocks were alive at the highest point of the current step, on the device that matters most.
 *
 * Nothing is copied when a new high is set. Blocks are numbered as they are made, so those alive at the peak are the
 * live ones numbered up to it, and those freed since, which the table remembers. Everything here needs the lock. */
#ifndef CAULK_PEAK_H
#define CAULK_PEAK_H

#include "capture/ledger/blocks.h"
#include "trace/records.h"

extern struct peak {
    /* Of the window, which is one step. Its `device` is the accelerator with the most in use, or else the host. */
    struct rec_anatomy course;
    uint64_t live; /* on that device */
    uint64_t window;
    uint64_t window_serial, forward_serial, peak_serial; /* forward: 0 until the window's first node */
    uint64_t setup_serial;                               /* blocks up to it predate the first forward pass */
    bool has_backward, has_module_call;
} peak;

void peak_note_allocation(const struct block *block);
/* True if the block was alive at the peak, and so must be remembered. */
bool peak_note_free(struct block *block);
/* In place of those two, for a stretch of a window that will end unseen: how far the host's bytes rose above those at
 * its start, and how they had changed by its end, modulo 2^64. */
void peak_note_stretch(uint64_t rise, uint64_t change);
void peak_note_node(void);
/* Past the steps in which the operator of each allocation is asked for. */
bool peak_is_past_first_steps(void);
/* When a backward pass begins or ends. */
void peak_note_backward(bool begins);
/* Makes this moment the window's peak, until the window ends. */
void peak_freeze(unsigned device, uint64_t requested, uint32_t site, unsigned phase);
void peak_thaw(void);
void peak_next_window(void);

#endif
