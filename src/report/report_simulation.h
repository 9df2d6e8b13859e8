/* report_simulation.h: what a simulated run adds to a report. For a real run, the text is empty and the JSON null. */
#ifndef CAULK_REPORT_SIMULATION_H
#define CAULK_REPORT_SIMULATION_H

#include "base/json.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"

/* ", on a simulated RTX 4090", or "". */
const char *report_simulation_place(struct arena *arena, const struct diagnosis *diagnosis);
void report_simulation_answer(const struct diagnosis *diagnosis, struct terminal *t);
/* What was assumed, and what was not reached. */
void report_simulation_remarks(const struct diagnosis *diagnosis, struct terminal *t);
void report_simulation_json(const struct diagnosis *diagnosis, struct json *json);

#endif
