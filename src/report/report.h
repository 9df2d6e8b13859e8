/* report.h: a diagnosis as people and programs read it. */
#ifndef CAULK_REPORT_H
#define CAULK_REPORT_H

#include "diagnose/diagnosis.h"
#include "report/terminal.h"

struct json;
struct value;

void report_text(const struct diagnosis *diagnosis, struct terminal *t);
/* docs/formats.md lists the keys. They may be added to, and are never changed. */
void report_json(const struct diagnosis *diagnosis, struct text *out);

/* What a finding is and where, as members of the open object. */
void report_finding_json(const struct finding *finding, struct json *json);
/* Reads a JSON report back, as far as it goes: the totals, the peaks and the findings. *out is zeroed but for its
 * arena, in which `root` lives, and the caller frees it. `name` appears in errors. */
int report_read(struct diagnosis *out, struct value *root, const char *name, struct err *err);
/* The most that any one process of the run had. */
struct highest report_highest(const struct diagnosis *diagnosis);

static inline const char *report_severity(enum severity severity)
{
    return severity == SEVERITY_LEAK ? "leak" : severity == SEVERITY_WASTE ? "waste" : "note";
}

/* What a finding is shown as: its severity, unless it ended the run. */
static inline const char *report_kind(const struct finding *finding)
{
    return finding->ended_the_run ? "error" : report_severity(finding->severity);
}

/* The manual's section on a cause. False if there is none. */
bool report_explain(const char *cause, struct terminal *t);
bool report_is_cause(const char *name);
/* Every cause, with its first sentence. */
void report_list_causes(struct terminal *t);

#endif
