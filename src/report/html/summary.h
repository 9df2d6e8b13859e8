/* summary.h: the parts of the page that are prose, and need no script: the verdict, the fix and the findings. */
#ifndef CAULK_HTML_SUMMARY_H
#define CAULK_HTML_SUMMARY_H

#include "base/text.h"
#include "diagnose/diagnosis.h"

enum { MAX_SHOWN_FINDINGS = 20 };

void summary_put_title(struct text *out, const struct diagnosis *d);
void summary_put_verdict(struct text *out, const struct diagnosis *d);
/* Of a snapshot's devices. */
void summary_put_reserves(struct text *out, const struct diagnosis *d);
/* `exhibits` has the HTML of each shown finding's evidence. */
void summary_put_findings(struct text *out, const struct diagnosis *d, const struct text *exhibits);

#endif
