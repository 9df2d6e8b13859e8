/* on_host.h: spares the host a large model's weights, which programs make or load there before they move them. */
#ifndef CAULK_CARD_VALUES_ON_HOST_H
#define CAULK_CARD_VALUES_ON_HOST_H

#include "card/values/call.h"

/* For the CPU kernels that fill or change their first argument, and return it. */
void on_host_run(const struct op *op, void *functor, char *const *handle, uint64_t keys, struct values *stack);

#endif
