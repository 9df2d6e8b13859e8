/* table.h: the answer of `caulk fit`, as text and as JSON. */
#ifndef CAULK_CLI_FIT_TABLE_H
#define CAULK_CLI_FIT_TABLE_H

#include "cli/fit/fitting.h"
#include "report/terminal.h"

enum conclusion { CONCLUSION_SHOWN, CONCLUSION_APPLIED, CONCLUSION_INTERRUPTED };

/* The first option, if it fits; else NULL. */
const struct option *table_best(const struct fitting *fitting);
/* Both need the original's trial. */
void table_text(struct fitting *fitting, enum conclusion conclusion, struct terminal *t);
void table_json(struct fitting *fitting, enum conclusion conclusion, struct text *out);

#endif
