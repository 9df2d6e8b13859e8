/* report_peak.h: the anatomy of the peak. */
#ifndef CAULK_REPORT_PEAK_H
#define CAULK_REPORT_PEAK_H

#include "base/json.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"

void report_peak_text(const struct diagnosis *diagnosis, struct terminal *t);
/* A category's key in the JSON report. */
const char *report_peak_key(enum category category);
/* The "peak" member, with the tables. */
void report_peak_json(const struct diagnosis *diagnosis, struct json *json);

#endif
