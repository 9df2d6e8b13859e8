#include "capture/cpython/internals.h"

#include "capture/ledger/totals.h"

#include <dlfcn.h>

#include "base/file.h"
#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/ledger/blocks.h"

/* glibc's struct mallinfo2, which headers before 2.33 lack. */
struct heap_info {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

void totals_read_heaps(struct rec_sample *sample)
{
    static struct heap_info (*read_info)(void);
    if (!read_info) *(void **)&read_info = dlsym(RTLD_DEFAULT, "mallinfo2");
    struct heap_info info = read_info ? read_info() : (struct heap_info){0};
    lock_take();
    sample->tensors_in_malloc = blocks.in_pool[POOL_MALLOC];
    lock_release();
    sample->malloc_used = info.uordblks + info.hblkhd;
    sample->malloc_free = info.fordblks;
    sample->python_used = py_heap_used();
    /* Importing PyTorch alone takes tens of megabytes. */
    if (sample->malloc_used < MB)
        watch_blind("this malloc gives no totals (it is not that of glibc 2.33 or later), so native growth and "
                    "fragmentation cannot be seen");
}

uint64_t totals_beside_tensors(const struct rec_sample *sample)
{
    return excess(sample->malloc_used, sample->tensors_in_malloc) + sample->python_used;
}

uint64_t totals_resident(void)
{
    char statm[128];
    const char *second = file_peek("/proc/self/statm", statm, sizeof statm) ? strchr(statm, ' ') : NULL;
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

/* A limit applies to the whole subtree, so every ancestor counts. */
static uint64_t cgroup_limit(const char *mount, const char *group, const char *file)
{
    uint64_t least = UINT64_MAX;
    for (int length = (int)strcspn(group, "\n"); length >= 0; length--) {
        if (group[length] != '/' && group[length] != '\n') continue;
        char path[PATH_MAX], value[32];
        snprintf(path, sizeof path, "%s%.*s/%s", mount, length, group, file);
        uint64_t limit = file_peek(path, value, sizeof value) ? strtoull(value, NULL, 10) : 0;
        if (limit) least = min_u64(least, limit);
    }
    return least;
}

uint64_t totals_limit(void)
{
    uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    char groups[4096];
    if (!file_peek("/proc/self/cgroup", groups, sizeof groups)) return limit;
    const char *v1 = strstr(groups, ":memory:"), *v2 = strstr(groups, "0::");
    if (v1)
        return min_u64(limit, cgroup_limit("/sys/fs/cgroup/memory", v1 + strlen(":memory:"), "memory.limit_in_bytes"));
    return v2 ? min_u64(limit, cgroup_limit("/sys/fs/cgroup", v2 + strlen("0::"), "memory.max")) : limit;
}
