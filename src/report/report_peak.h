/* report_peak.h: the anatomy of the peak. */
#ifndef CAULK_REPORT_PEAK_H
#define CAULK_REPORT_PEAK_H

#include "base/json.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"

/* A brief one leaves room on a screen for the rest of the report. */
void report_peak_text(const struct diagnosis *diagnosis, bool is_brief, struct terminal *t);
/* For a run that has not died: its headroom, and a peak that depends on the data. */
void report_peak_outlook(const struct diagnosis *diagnosis, struct terminal *t);
/* The "peak" member, with the tables. */
void report_peak_json(const struct diagnosis *diagnosis, struct json *json);

#endif
