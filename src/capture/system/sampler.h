/* sampler.h: samples malloc itself, to name the library behind growth that no tensor, node or object explains.
 *
 * It is off, with no hook in place, unless such growth has been seen. Needs the GIL. */
#ifndef CAULK_SAMPLER_H
#define CAULK_SAMPLER_H

#include "capture/places/sites.h"

#include "capture/core/got.h"
#include "capture/core/lock.h"
#include "capture/core/recorder.h"

enum { SAMPLER_FILTER_SIZE = 1 << 16 };

struct native_caller {
    const void *address;
    uint32_t site, position;
    uint64_t bytes;
    uint64_t library, function; /* strings, kept because another library may come to lie at the address */
};

struct sampler {
    /* The owner sets these three, and zeroes the rest. */
    struct recorder *recorder;
    struct sites *sites;
    const atomic_uint *backward_site;
    got_undo patches;
    uint64_t patched_loads;
    /* Under the lock. */
    uint64_t random;
    VEC(struct native_caller) callers;
    struct map caller_positions;
    struct map sampled;                          /* address -> bytes << 16 | position of its caller */
    uint16_t filter_counts[SAMPLER_FILTER_SIZE]; /* of sampled addresses, by hash */
};

/* Set around PyTorch's own allocator, whose blocks the ledger already has. */
extern THREAD_LOCAL bool sampler_is_in_tensor_allocator;

void sampler_init(void);
/* Again while it is on, it takes in the libraries that have been loaded since. */
void sampler_start(struct sampler *sampler);
/* Also releases its memory. */
void sampler_stop(struct sampler *sampler);
/* Writes the callers that hold the most, if it is on. */
void sampler_publish(struct sampler *sampler, uint64_t tick);

#endif
