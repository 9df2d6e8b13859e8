/* lane.h: the data behind the charts of one lane, which is one device of one process. Each adds members to an open
 * JSON object. Counts are halved with each step up in `coarseness`, and what is left out is merged, never dropped. */
#ifndef CAULK_HTML_LANE_H
#define CAULK_HTML_LANE_H

#include "base/json.h"
#include "report/html/study.h"

enum { MAX_COARSENESS = 7 };

/* "owners", and "rows": memory over the run. */
void lane_put_course(struct json *json, const struct study *study, uint64_t device, unsigned coarseness);
/* "moments" and their "names": a few steps, each with its phases and the parts of its peak. */
void lane_put_moments(struct json *json, const struct study *study, uint64_t device, unsigned coarseness);

#endif
