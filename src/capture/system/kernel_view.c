#include "capture/cpython/internals.h"

#include "capture/system/kernel_view.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/system/identity.h"
#include "trace/survey.h"

/* A simulated card's memory is mapped in the process, and is no part of the host's. Elsewhere this is NULL. */
__attribute__((weak, visibility("default"))) uint64_t caulk_card_used(void);

static void read_mappings(struct kernel_view *view, const struct ledger *ledger, struct rec_sample *sample)
{
    uint64_t in_malloc = sample->malloc_used + sample->malloc_free, beside_malloc = sample->virtual_bytes - in_malloc;
    if (beside_malloc != view->beside_malloc || !view->mappings.count) {
        view->beside_malloc = beside_malloc;
        view->mappings = proc_read_mappings(0);
        view->mapped_bytes =
            excess(view->mappings.writable_bytes, in_malloc + mem_mapped() + (caulk_card_used ? caulk_card_used() : 0));
    }
    lock_take();
    uint64_t in_tensors = ledger->blocks.in_pool[POOL_MAPPED];
    lock_release();
    if (sample->malloc_used) sample->mapped_bytes = excess(view->mapped_bytes, in_tensors);
    sample->mappings = view->mappings.count;
    sample->read_only_files = view->mappings.read_only_files;
    char number[32];
    if (!view->mapping_limit && file_peek("/proc/sys/vm/max_map_count", number, sizeof number))
        view->mapping_limit = strtoull(number, NULL, 10);
    sample->mapping_limit = view->mapping_limit;
}

void kernel_view_read(struct kernel_view *view, const struct ledger *ledger, struct rec_sample *sample)
{
    struct rlimit limit;
    sample->descriptors = proc_count_descriptors(0);
    if (!getrlimit(RLIMIT_NOFILE, &limit)) sample->descriptor_limit = limit.rlim_cur;
    read_mappings(view, ledger, sample);
    /* What is mapped, such as a loader's batch, is counted as a mapping. */
    sample->shm_file_bytes =
        shm_files_measure(&view->shm_files) + excess(shm_files_unnamed(), view->mappings.shared_bytes);
}

/* One process stands for the whole job on this host. The others look only at their own descendants. */
static pid_t find_root(const struct recorder *recorder)
{
    const struct rec_process *process = &recorder->process;
    bool stands_for_job = process->rank <= 1 && !process->is_forked && process->role != ROLE_WORKER;
    if (recorder->is_guest) return stands_for_job ? (pid_t)recorder->own_watch_pid : 0;
    pid_t launcher = stands_for_job ? identity_launcher() : 0;
    return launcher == getppid() ? 0 : launcher;
}

void kernel_view_survey(struct kernel_view *view, struct recorder *recorder, const struct rec_sample *sample)
{
    if (!view->knows_root) view->root = find_root(recorder);
    view->knows_root = true;
    siginfo_t unused;
    if (!view->root && waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT)) return;
    survey_take(&recorder->writer, view->root,
                (struct rec_outside){.clock = sample->clock, .step = sample->step, .time_us = sample->time_us}, false);
}
