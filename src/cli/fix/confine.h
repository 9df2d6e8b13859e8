/* confine.h: where a trial may really write. */
#ifndef CAULK_CONFINE_H
#define CAULK_CONFINE_H

struct arena;

/* Devices, the scratch folder and download caches, separated by colons. None of the caches contains `project`. */
const char *confine_direct_folders(struct arena *arena, const char *scratch, const char *project);
/* Has the kernel refuse this process and its children any other write, where it can (Landlock, from Linux 5.19). That
 * stops what the overlay does not see: static executables, and system calls made without libc. */
void confine_writes(struct arena *arena, const char *direct_folders);

#endif
