/* totals.h: what the allocators and the kernel say about the whole process. Needs the GIL. */
#ifndef CAULK_TOTALS_H
#define CAULK_TOTALS_H

#include "trace/records.h"

/* Fills the sample's figures for malloc and Python's heap. Takes up to a few milliseconds on a fragmented heap. */
void totals_read_heaps(struct rec_sample *sample);
/* Its private and proportional sizes. Takes about 17 ms for each resident GB. */
void totals_read_sharing(struct rec_sample *sample);
void totals_read_shared_memory(struct rec_census *head);
/* Its resident, own and virtual sizes, and its threads. */
void totals_read_sizes(struct rec_sample *sample);
uint64_t totals_resident(void);
/* How far the resident size can go: the least of the machine's memory, the cgroup's limit and `ulimit -v`. */
uint64_t totals_limit(void);

#endif
