/* shm_files.h: the files that this process makes in /dev/shm. They are memory, and once they are closed the kernel
 * counts them to no process. Needs the GIL. */
#ifndef CAULK_SHM_FILES_H
#define CAULK_SHM_FILES_H

#include <stdint.h>

void shm_files_init(void);
/* The size of those that still exist. They are followed only from the call at which /dev/shm is first seen to fill. */
uint64_t shm_files_measure(void);
/* In a forked child, whose parent's files are not its own. */
void shm_files_forget(void);

#endif
