/* mem.h: the one seam through which all memory is obtained.
 *
 * It has two implementations, chosen when linking. mem_pages.c serves the user's process straight from the kernel, so
 * that caulk neither shows in malloc's totals nor moves the program's blocks; it can fail. mem_heap.c serves the
 * executable, and ends it with a message when memory runs out. */
#ifndef CAULK_MEM_H
#define CAULK_MEM_H

#include <stdbool.h>
#include <stddef.h>

/* Grows a block, or makes one from NULL. New bytes are zero. On failure returns NULL and the block stays valid. */
void *mem_grow(void *block, size_t old_size, size_t new_size);
/* Accepts NULL. */
void mem_release(void *block, size_t size);
/* The bytes that are held in mappings of their own. */
size_t mem_mapped(void);
/* How often mem_grow has failed in this process. */
size_t mem_failures(void);

#endif
