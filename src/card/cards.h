/* cards.h: the cards that can be simulated, and the figures that describe one. */
#ifndef CAULK_CARD_CARDS_H
#define CAULK_CARD_CARDS_H

#include <stddef.h>
#include <stdint.h>

#include "card/models.h"

struct err;

#define MIB (UINT64_C(1) << 20)

enum { CARD_MOST = 64 }; /* in one machine */

/* What all cards of one compute capability share. Sizes are of shared memory. */
struct card_architecture {
    unsigned capability, threads_per_sm, blocks_per_sm, kib_per_sm, kib_per_block, l2_mib;
    unsigned communicator_mib; /* assumed: what NCCL takes for each process group */
};

struct card {
    char name[64];  /* "rtx-4090", or the figures as they were given */
    char title[64]; /* as the driver would name it */
    unsigned capability /* 89 for 8.9 */, sms, count;
    uint64_t bytes; /* as PyTorch's total_memory */
    /* Modelled: what one process's context and loaded kernels take, and each of its NCCL communicators. */
    uint64_t context_bytes, communicator_bytes;
    const struct card_architecture *architecture;
};

/* Takes a model's name or `cc=8.6,mib=24576,sms=82`, either followed by `,count=N`. */
int card_parse(const char *spec, struct card *out, struct err *err);

#endif
