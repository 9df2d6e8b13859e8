#include "capture/cpython/internals.h"

#include "capture/run/kernel_view.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/proc.h"
#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/ledger/blocks.h"
#include "capture/ledger/shm_files.h"
#include "capture/run/identity.h"
#include "trace/survey.h"

/* The list of mappings takes a millisecond to read, and stays the same while only malloc changes the virtual size. */
static struct {
    uint64_t beside_malloc, mapped_bytes;
    struct proc_mappings mappings;
} last;
static uint64_t mapping_limit;
static pid_t root = -1;

/* A simulated card's memory is mapped in the process, and is no part of the host's. Elsewhere this is NULL. */
__attribute__((weak, visibility("default"))) uint64_t caulk_card_used(void);

static void read_mappings(struct rec_sample *sample)
{
    uint64_t in_malloc = sample->malloc_used + sample->malloc_free, beside_malloc = sample->virtual_bytes - in_malloc;
    if (beside_malloc != last.beside_malloc || !last.mappings.count) {
        last.beside_malloc = beside_malloc;
        last.mappings = proc_read_mappings(0);
        last.mapped_bytes = excess(last.mappings.writable_bytes, in_malloc + (caulk_card_used ? caulk_card_used() : 0));
    }
    lock_take();
    uint64_t in_tensors = blocks.in_pool[POOL_MAPPED];
    lock_release();
    if (sample->malloc_used) sample->mapped_bytes = excess(last.mapped_bytes, in_tensors);
    sample->mappings = last.mappings.count;
    sample->read_only_files = last.mappings.read_only_files;
    char number[32];
    if (!mapping_limit && file_peek("/proc/sys/vm/max_map_count", number, sizeof number))
        mapping_limit = strtoull(number, NULL, 10);
    sample->mapping_limit = mapping_limit;
}

void kernel_view_read(struct rec_sample *sample)
{
    struct rlimit limit;
    sample->descriptors = proc_count_descriptors(0);
    if (!getrlimit(RLIMIT_NOFILE, &limit)) sample->descriptor_limit = limit.rlim_cur;
    sample->shm_file_bytes = shm_files_measure();
    read_mappings(sample);
}

/* One process stands for the whole job on this host. The others look only at their own descendants. */
static pid_t find_root(void)
{
    bool stands_for_job = watch.process.rank <= 1 && !watch.process.is_forked && watch.process.role != ROLE_WORKER;
    pid_t launcher = stands_for_job ? identity_launcher() : 0;
    return launcher == getppid() ? 0 : launcher;
}

void kernel_view_survey(struct rec_sample *sample)
{
    if (root < 0) root = find_root();
    siginfo_t unused;
    if (!root && waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT)) return;
    survey_take(&watch.writer, root,
                (struct rec_outside){.clock = sample->clock, .step = sample->step, .time_us = sample->time_us}, false);
}

void kernel_view_forget(void)
{
    root = -1;
    last.mappings.count = 0;
    shm_files_forget();
}
