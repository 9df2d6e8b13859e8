/* kernel_view.h: what the kernel knows of this process and its kin, and no allocator does. Needs the GIL. */
#ifndef CAULK_KERNEL_VIEW_H
#define CAULK_KERNEL_VIEW_H

#include "base/proc.h"
#include "capture/core/recorder.h"
#include "capture/ledger/ledger.h"
#include "capture/system/shm_files.h"

struct kernel_view {
    /* The list of mappings takes a millisecond to read, and stays the same while only malloc changes the virtual size.
     */
    struct proc_mappings mappings;
    uint64_t beside_malloc, mapped_bytes, mapping_limit;
    bool knows_root;
    pid_t root; /* whose descendants are surveyed; 0 for this process */
    struct shm_files shm_files;
};

/* Adds descriptors, mappings and files in /dev/shm to a sample that has its sizes, and perhaps its heaps. */
void kernel_view_read(struct kernel_view *view, const struct ledger *ledger, struct rec_sample *sample);
/* Measures the job's other processes from outside, dated by the sample. */
void kernel_view_survey(struct kernel_view *view, struct recorder *recorder, const struct rec_sample *sample);

#endif
