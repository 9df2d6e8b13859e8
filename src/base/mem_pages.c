/* mem_pages.c: mem.h for the user's process. Safe inside allocation hooks: it never calls malloc. */
#include "base/mem.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_bool has_failed;

void *mem_grow(void *block, size_t old_size, size_t new_size)
{
    int saved = errno;
    void *grown = block ? mremap(block, old_size, new_size, MREMAP_MAYMOVE)
                        : mmap(NULL, new_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved;
    if (grown != MAP_FAILED) return grown;
    has_failed = true;
    return NULL;
}

void mem_release(void *block, size_t size)
{
    if (block) munmap(block, size);
}

bool mem_has_failed(void)
{
    return has_failed;
}
