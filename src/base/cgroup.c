#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/map.h"
#include "base/util.h"

struct cgroup {
    char listing[4096];
    const char *path; /* in the listing */
    int length;
    bool is_v1;
};

/* A version 2 line can stand beside a version 1 memory controller, which is then the one that counts. */
static bool find(struct cgroup *group)
{
    if (!file_peek("/proc/self/cgroup", group->listing, sizeof group->listing)) return false;
    const char *v1 = strstr(group->listing, ":memory:"), *v2 = strstr(group->listing, "0::");
    if (!v1 && !v2) return false;
    group->is_v1 = v1 != NULL;
    group->path = v1 ? v1 + strlen(":memory:") : v2 + strlen("0::");
    group->length = (int)strcspn(group->path, "\n");
    return true;
}

static bool peek(const struct cgroup *group, int length, const char *v1_file, const char *v2_file, char *out,
                 size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/fs/cgroup%s%.*s/%s", group->is_v1 ? "/memory" : "", length, group->path,
             group->is_v1 ? v1_file : v2_file);
    return file_peek(path, out, size);
}

uint64_t cgroup_memory_limit(uint64_t *owner)
{
    struct cgroup group;
    uint64_t least = UINT64_MAX;
    for (int length = find(&group) ? group.length : -1; length >= 0; length--) {
        char value[32];
        if (length < group.length && group.path[length] != '/') continue;
        uint64_t limit = peek(&group, length, "memory.limit_in_bytes", "memory.max", value, sizeof value)
                             ? strtoull(value, NULL, 10)
                             : 0;
        if (!limit || limit > least) continue;
        least = limit;
        if (owner) *owner = hash_bytes(group.path, (size_t)length);
    }
    return least;
}

uint64_t cgroup_kill_count(void)
{
    struct cgroup group;
    char events[512];
    /* Inside a container the group is often mounted at the top. */
    if (!find(&group) || (!peek(&group, group.length, "memory.oom_control", "memory.events", events, sizeof events) &&
                          !peek(&group, 0, "memory.oom_control", "memory.events", events, sizeof events)))
        return 0;
    const char *count = strstr(events, "oom_kill ");
    return count ? strtoull(count + strlen("oom_kill "), NULL, 10) : 0;
}
