/* devices.h: what each accelerator's allocator and driver say. A device is its type * 256 + its index.
 *
 * Nothing here creates a context on a device or waits for one. */
#ifndef CAULK_DEVICES_H
#define CAULK_DEVICES_H

#include "capture/core/recorder.h"

enum { MAX_DEVICES = 64 };

/* The count and each entry's `reported` are guarded by the lock, and the rest by the GIL. */
struct devices {
    unsigned count;
    /* A child forked from a process that used a device can use none. The tensors that it sees there are its parent's.
     */
    bool is_cut_off;
    uint64_t driver_spent_us;
    struct device_entry {
        struct rec_device reported;
        uint64_t unreported; /* by the census in progress */
        uint64_t peak_unreported, published_failures, room;
        bool has_asked_driver;
    } at[MAX_DEVICES];
};

/* For the report hooks: under the lock and the device allocator's own mutex, and without the GIL. */
void devices_note_usage(struct devices *devices, unsigned device, uint64_t allocated, uint64_t reserved);
void devices_note_failure(struct devices *devices, unsigned device, uint64_t requested, uint64_t allocated,
                          uint64_t reserved);

/* The rest need the GIL. */
/* Called by a census for each storage on a device that the ledger does not know. It runs under a guard. */
void devices_note_unreported(struct devices *devices, unsigned device, uint64_t bytes);
/* Writes a record for each device in use. Called after each census. */
void devices_publish(struct devices *devices, struct recorder *recorder, uint64_t tick);
/* The most that this process's allocator could hold on the device, as last published; 0 if unknown. */
uint64_t devices_room(struct devices *devices, unsigned device);

#endif
