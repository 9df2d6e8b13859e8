/* last_totals.h: what the end of a process adds to its samples, so that no peak goes unrecorded. */
#ifndef CAULK_LAST_TOTALS_H
#define CAULK_LAST_TOTALS_H

struct rec_end;

/* The kernel's high-water mark may be older than the watch. */
void last_totals_start(void);
/* Needs the GIL. */
void last_totals_read(struct rec_end *end);

#endif
