/* exhibit.h: a finding's evidence: its lines in their source, and its holder paths as diagrams. */
#ifndef CAULK_HTML_EXHIBIT_H
#define CAULK_HTML_EXHIBIT_H

#include "base/text.h"
#include "report/html/study.h"

/* The study is that of the finding's process. */
void exhibit_put(struct text *out, const struct study *study, const struct finding *finding);

#endif
