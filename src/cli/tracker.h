/* tracker.h: keeps the diagnosis of a running job up to date, reading again only the traces that have changed. */
#ifndef CAULK_TRACKER_H
#define CAULK_TRACKER_H

#include "report/top/board.h"

struct err;
struct tracker;

/* `path` is a run's folder or one trace, and must outlive the tracker. */
struct tracker *tracker_new(const char *path);
void tracker_free(struct tracker *tracker);
/* Sets *board, which is valid until the next call. */
int tracker_update(struct tracker *tracker, const struct board **board, struct err *err);

#endif
