/* report_peak.h: the anatomy of the peak, and the tables. */
#ifndef CAULK_REPORT_PEAK_H
#define CAULK_REPORT_PEAK_H

#include "base/json.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"

void report_peak_text(const struct diagnosis *diagnosis, struct terminal *t);
/* Whether `by` is "phase", "line", "op" or "module". */
bool report_is_table(const char *by);
void report_table_text(const struct diagnosis *diagnosis, const char *by, struct terminal *t);
/* Says so if it is. */
bool report_peak_is_missing(const struct peak *peak, struct terminal *t);
void report_tables_json(const struct peak *peak, struct json *json);
/* A category's key in the JSON report. */
const char *report_peak_key(enum category category);
/* The "peak" member, with the tables. */
void report_peak_json(const struct diagnosis *diagnosis, struct json *json);

#endif
