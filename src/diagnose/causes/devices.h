/* devices.h: where an accelerator's memory is when it is in no tensor: the allocator's cache and its holes, the context
 * and other libraries, and other processes. */
#ifndef CAULK_CAUSES_DEVICES_H
#define CAULK_CAUSES_DEVICES_H

#include "diagnose/evidence.h"

/* Lists the devices, and adds their findings. Where the fastest leak is on a device, makes the forecast that device's.
 * It comes after all other rules. */
void cause_devices(const struct evidence *e);

#endif
