/* report_modules.h: the peak as a tree of the model's modules. */
#ifndef CAULK_REPORT_MODULES_H
#define CAULK_REPORT_MODULES_H

#include "base/json.h"
#include "diagnose/peak.h"
#include "report/terminal.h"

struct arena;
struct value;

/* After an empty line. The rows that are not indented add up to the peak. Nothing if it has no modules. */
void report_modules_text(const struct peak *peak, size_t most_rows, struct terminal *t);
/* The "modules" member, and the same read back. */
void report_modules_json(const struct peak *peak, struct json *json);
void report_modules_read(struct peak *peak, struct arena *arena, const struct value *modules);

#endif
