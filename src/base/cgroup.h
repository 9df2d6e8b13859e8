/* cgroup.h: what this process's memory cgroup says, in version 1 or 2. */
#ifndef CAULK_CGROUP_H
#define CAULK_CGROUP_H

#include <stdint.h>

/* The least limit of the group and its ancestors, or UINT64_MAX. `owner`, unless NULL, gets a hash of the path of the
 * group that sets it. */
uint64_t cgroup_memory_limit(uint64_t *owner);
/* How many of the group's processes the kernel has killed for memory. 0 if unknown. */
uint64_t cgroup_kill_count(void);

#endif
