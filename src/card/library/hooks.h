/* hooks.h: for a layer above that computes values on the CPU. It may read and write any device address. Kernels and
 * the vendor's libraries, NCCL too, never touch one. */
#ifndef CAULK_CARD_HOOKS_H
#define CAULK_CARD_HOOKS_H

#include "card/library/api.h"

/* Asked before every copy, and every memset, for which `from` is NULL. A copy of rows is one span. On true nothing is
 * touched, and on false all of it is done. Without a copier, only what has at most 16 MiB is done. */
EXPORT extern bool (*caulk_card_copier)(void *to, const void *from, size_t bytes);
/* Called for each kernel, each replay of a graph, and each call of a library that would compute, NCCL's aside. */
EXPORT extern void (*caulk_card_on_launch)(void);
/* What this process has allocated on all cards, without its contexts and communicators. */
EXPORT uint64_t caulk_card_used(void);

#endif
