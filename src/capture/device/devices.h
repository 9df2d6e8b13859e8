/* devices.h: what each accelerator's allocator and driver say. A device is its type * 256 + its index.
 *
 * Nothing here creates a context on a device or waits for one. */
#ifndef CAULK_DEVICES_H
#define CAULK_DEVICES_H

#include "capture/core/recorder.h"

enum { MAX_DEVICES = 64, FIRST_CUDA_DEVICE = 256 };

/* The count and each entry's `reported` are guarded by the lock, and the rest by the GIL. */
struct devices {
    unsigned count;
    /* A child forked from a process that used a device can use none. The tensors that it sees there are its parent's.
     */
    bool is_cut_off;
    uint64_t driver_spent_us;
    uint64_t outside; /* as devices_outside gives it, when they were last published */
    struct device_entry {
        struct rec_device reported;
        uint64_t unreported; /* by the census in progress */
        uint64_t peak_unreported, published_peak, published_failures, room;
        bool has_asked_driver;
        bool has_refused; /* and PyTorch has raised no error since; guarded by the lock */
    } at[MAX_DEVICES];
};

/* For the report hooks: under the lock and the device allocator's own mutex, and without the GIL. */
void devices_note_usage(struct devices *devices, unsigned device, uint64_t allocated, uint64_t reserved);
void devices_note_failure(struct devices *devices, unsigned device, uint64_t requested, uint64_t allocated,
                          uint64_t reserved);
/* Under the lock, when PyTorch raises an error for want of memory there. Returns the request that its allocator has
 * refused, or 0 if the error is another library's. */
uint64_t devices_note_error(struct devices *devices, unsigned device);

/* The rest need the GIL. */
/* Called by a census for each storage on a device that the ledger does not know. It runs under a guard. */
void devices_note_unreported(struct devices *devices, unsigned device, uint64_t bytes);
/* Writes a record for each device in use. Called after each census. */
void devices_publish(struct devices *devices, struct recorder *recorder, uint64_t tick);
/* The same, if any has a new peak or a new failure. */
void devices_publish_news(struct devices *devices, struct recorder *recorder, uint64_t tick);
/* The same between censuses, as far as the budget goes. Returns whether it did. */
bool devices_publish_sample(struct devices *devices, struct recorder *recorder, uint64_t tick);
/* What the process has on all cards outside PyTorch's allocator, read anew; 0 if the driver does not say. */
uint64_t devices_outside(const struct devices *devices);
/* The page-locked host memory that PyTorch holds. */
uint64_t devices_pinned(const struct devices *devices);
/* The most that this process's allocator could hold on the device, as last published; 0 if unknown. */
uint64_t devices_room(struct devices *devices, unsigned device);

#endif
