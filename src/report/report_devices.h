/* report_devices.h: each accelerator's memory as its allocator and its driver count it. */
#ifndef CAULK_REPORT_DEVICES_H
#define CAULK_REPORT_DEVICES_H

#include "base/json.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"

/* One line a device, to go under the chart. */
void report_devices_text(const struct diagnosis *diagnosis, struct terminal *t);
/* The member "devices". An unknown figure is null. */
void report_devices_json(const struct diagnosis *diagnosis, struct json *json);

#endif
