/* reading.h: how the formats read a run. */
#ifndef CAULK_EXPORT_READING_H
#define CAULK_EXPORT_READING_H

#include "trace/reader.h"

/* A run's traces, which are read one at a time, since those of a large job may not fit in memory together. */
struct traces {
    const char *name; /* appears in errors */
    const void *source;
    int (*visit)(const void *source, trace_visitor *visitor, void *context, struct err *err);
};

/* Fails for a snapshot without a history. */
int export_visit(const struct traces *traces, trace_visitor *visitor, void *context, struct err *err);
/* An anatomy has no time of its own: this is that of the nearest step's end or census. */
uint64_t export_anatomy_time(const struct trace *trace, const struct rec_anatomy *anatomy);

#endif
