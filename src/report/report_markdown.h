/* report_markdown.h: a diagnosis as a bug report, short enough to paste into an issue or a pull request. */
#ifndef CAULK_REPORT_MARKDOWN_H
#define CAULK_REPORT_MARKDOWN_H

#include "diagnose/diagnosis.h"
#include "report/passage.h"

/* What `caulk fix` showed of a patch. */
struct shown_proof {
    const char *diff; /* NULL if there is no proof */
    struct passage lines;
};

/* `version` is caulk's own. */
void report_markdown(const struct diagnosis *diagnosis, const struct shown_proof *proof, const char *version,
                     struct text *out);

#endif
