/* report_remedies.h: what would lower the peak, and whether that is enough. */
#ifndef CAULK_REPORT_REMEDIES_H
#define CAULK_REPORT_REMEDIES_H

#include "base/json.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"

/* After an empty line; or nothing, if there is no remedy. */
void report_remedies_text(const struct diagnosis *diagnosis, struct terminal *t);
/* The peak's "remedies" member. */
void report_remedies_json(const struct diagnosis *diagnosis, struct json *json);

#endif
