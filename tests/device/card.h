/* card.h: the one make-believe GPU that all the stand-ins share. Its memory is the host's, so CPU kernels can use it.
 */
#ifndef CARD_H
#define CARD_H

#include <stdbool.h>
#include <stddef.h>

#define CARD_BUS_ID "0000:00:00.0"

enum listing { LISTS_OWN_PID, LISTS_HOST_PID, LISTS_NO_SIZE };

/* stand_ins.py has the same layout. */
extern struct card {
    size_t total, own, others;
    size_t listing; /* how NVML shows this process */
    size_t calls;   /* to libcuda.so.1 */
} card;

/* NULL when the card is full. */
void *card_take(size_t bytes);
void card_give(void *memory);
size_t card_free_bytes(void);

/* For a function that need only exist. */
#define ANSWERS_NOTHING(name)                                                                                          \
    int name(void)                                                                                                     \
    {                                                                                                                  \
        return 0;                                                                                                      \
    }

#endif
