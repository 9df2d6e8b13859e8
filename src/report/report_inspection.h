/* report_inspection.h: the answers of `caulk.census` and `caulk.why`, as text and as JSON. */
#ifndef CAULK_REPORT_INSPECTION_H
#define CAULK_REPORT_INSPECTION_H

#include "diagnose/inspect/inspection.h"
#include "report/terminal.h"

void report_inspection_text(const struct inspection *inspection, struct terminal *t);
void report_inspection_json(const struct inspection *inspection, struct text *out);

#endif
