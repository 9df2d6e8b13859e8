/* hooks.h: sits between PyTorch and its own functions that allocate storages and make and destroy nodes. */
#ifndef CAULK_HOOKS_H
#define CAULK_HOOKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Shared by all threads, because a device's backward pass runs on one that has no Python frame. */
extern atomic_uint hooks_phase, hooks_backward_site;
extern bool hooks_in_optimizer; /* under the GIL */

/* What the busiest hooks stand in for. It lies with what they read, but outlives a watch as lasting variables do. */
extern struct hooked {
    void *(*alloc)(size_t);
    void (*free)(void *);
    uint64_t (*next_sequence)(void);
    void (*destroy_node)(void *);
} hooks_real;

static inline unsigned hooks_current_phase(void)
{
    return atomic_load_explicit(&hooks_phase, memory_order_relaxed);
}

static inline void hooks_set_phase(unsigned phase)
{
    atomic_store_explicit(&hooks_phase, phase, memory_order_relaxed);
}

/* PyTorch's number for the calling thread, or 0 if that cannot be asked. */
uint64_t hooks_torch_thread(void);
/* After layout_discover. Records a blind spot for each hook that finds no place. */
void hooks_install(void);

#endif
