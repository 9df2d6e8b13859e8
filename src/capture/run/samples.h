/* samples.h: sums up the steps since a clock's last sample, and writes that with the process's totals. Needs the GIL.
 */
#ifndef CAULK_SAMPLES_H
#define CAULK_SAMPLES_H

#include "trace/records.h"

/* Reading the totals of malloc and of Python's heap costs as much as a small census. Each reason has a budget,
 * except a census that will be taken anyway: that would read them by itself. */
enum heaps { HEAPS_SKIPPED, HEAPS_IF_CHEAP, HEAPS_DUE, HEAPS_FOR_CENSUS };

/* Ends the ledger's tick, and adds it to the window. A window is empty while its tick is 0. Needs only the lock. */
void samples_add_tick(struct rec_sample *window, uint64_t clock, uint64_t step);
/* At the end of a step. Returns what it wrote, and empties the window. */
struct rec_sample samples_write(struct rec_sample *window, enum heaps heaps);
/* The same at the end of the program, when the totals no longer tell of a step. */
struct rec_sample samples_write_last(struct rec_sample *window);
void samples_forget(void);

#endif
