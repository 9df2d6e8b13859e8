/* process.h: all that the page's charts and tables show of one process. */
#ifndef CAULK_HTML_PROCESS_H
#define CAULK_HTML_PROCESS_H

#include "base/text.h"
#include "report/html/study.h"

/* A JSON array of its lanes, as finely as fits in `budget` bytes. Empty if even the coarsest does not. */
struct text process_lanes(const struct study *study, size_t budget);

#endif
