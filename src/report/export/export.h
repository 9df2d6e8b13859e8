/* export.h: a run, or a snapshot of PyTorch's, in the formats of other viewers. docs/formats.md describes them. */
#ifndef CAULK_EXPORT_H
#define CAULK_EXPORT_H

#include "base/text.h"
#include "report/export/reading.h"

/* *out is complete if it succeeds. */
typedef int exporter(const struct traces *traces, struct text *out, struct err *err);
exporter export_perfetto, export_memory_viz, export_csv;

#endif
