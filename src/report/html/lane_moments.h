/* lane_moments.h: a few steps' anatomies, as page_peak.js reads them. */
#ifndef CAULK_HTML_LANE_MOMENTS_H
#define CAULK_HTML_LANE_MOMENTS_H

#include "base/json.h"
#include "report/html/study.h"

/* Adds "moments" to the open object, and the "names" that their parts refer to by position. The parts are halved with
 * each step up in `coarseness`, and what is left out is merged, never dropped. */
void lane_put_moments(struct json *json, const struct study *study, uint64_t device, unsigned coarseness);

#endif
