/* nvml.h: what NVIDIA's driver says of a device: the figures that nvidia-smi shows.
 *
 * It asks only a CUDA driver that the program has loaded and initialised, and only what needs no context. Needs the
 * GIL, which is all that guards its state. */
#ifndef CAULK_NVML_H
#define CAULK_NVML_H

#include <stdint.h>

/* A figure is 0 where it is unknown. */
struct driver_memory {
    uint64_t process; /* this process's */
    uint64_t used;    /* all processes' */
    uint64_t total;   /* without what the driver and the firmware reserve, as CUDA counts it */
    uint64_t card;    /* a hash of its place on the bus */
};

/* `index` counts as CUDA does, after CUDA_VISIBLE_DEVICES. The first call loads NVML. */
struct driver_memory nvml_read(unsigned index);

#endif
