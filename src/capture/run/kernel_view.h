/* kernel_view.h: what the kernel knows of this process and its kin, and no allocator does. Needs the GIL. */
#ifndef CAULK_KERNEL_VIEW_H
#define CAULK_KERNEL_VIEW_H

#include "trace/records.h"

/* Adds descriptors, mappings and files in /dev/shm to a sample that has its sizes, and perhaps its heaps. */
void kernel_view_read(struct rec_sample *sample);
/* Measures the job's other processes from outside, dated by the sample. */
void kernel_view_survey(struct rec_sample *sample);
void kernel_view_forget(void);

#endif
