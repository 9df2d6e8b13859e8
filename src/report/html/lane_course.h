/* lane_course.h: memory over the run, for one lane: a device of a process. Each adds "owners", and the "rows" that
 * page_series.js names, to the open object. Counts are halved with each step up in `coarseness`. */
#ifndef CAULK_HTML_LANE_COURSE_H
#define CAULK_HTML_LANE_COURSE_H

#include "base/json.h"
#include "report/html/study.h"

void lane_put_course(struct json *json, const struct study *study, uint64_t device, unsigned coarseness);
/* Of a snapshot's device, where the owners are lines. */
void lane_put_history(struct json *json, const struct study *study);
/* Of a process that was measured from outside. The study has its surveyor's trace. */
void lane_put_survey(struct json *json, const struct study *study, unsigned coarseness);

#endif
