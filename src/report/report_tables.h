/* report_tables.h: one step's memory by phase, line, operator and module. */
#ifndef CAULK_REPORT_TABLES_H
#define CAULK_REPORT_TABLES_H

#include "base/json.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"

/* Whether `by` is "phase", "line", "op" or "module". */
bool report_is_table(const char *by);
void report_table_text(const struct diagnosis *diagnosis, const char *by, struct terminal *t);
/* The headings, the first `shown` rows, the sum of the others, and the total. */
void report_table_rows(const struct table *table, size_t shown, struct terminal *t);
void report_tables_json(const struct peak *peak, struct json *json);
/* Says so if it is. */
bool report_peak_is_missing(const struct peak *peak, struct terminal *t);

#endif
