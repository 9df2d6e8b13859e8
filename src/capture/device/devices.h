/* devices.h: what each accelerator's allocator and driver say. A device is its type * 256 + its index.
 *
 * Nothing here creates a context on a device or waits for one. */
#ifndef CAULK_DEVICES_H
#define CAULK_DEVICES_H

#include <stdint.h>

/* For the report hooks: under the lock and the device allocator's own mutex, and without the GIL. */
void devices_note_usage(unsigned device, uint64_t allocated, uint64_t reserved);
void devices_note_failure(unsigned device, uint64_t requested, uint64_t allocated, uint64_t reserved);

/* The rest need the GIL. */
/* Called by a census for each storage on a device that the ledger does not know. It runs under a guard. */
void devices_note_unreported(unsigned device, uint64_t bytes);
/* Writes a record for each device in use. Called after each census. */
void devices_publish(uint64_t tick);
/* The most that this process's allocator could hold on the device, as last published; 0 if unknown. */
uint64_t devices_room(unsigned device);
/* In a forked child, which must not touch the driver. */
void devices_forget(void);

#endif
