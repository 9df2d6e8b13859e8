/* mem_pages.c: mem.h for the user's process. Safe inside allocation hooks: it never calls malloc. */
#include "base/mem.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_size_t failures, mapped;

static size_t in_whole_pages(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (size + page - 1) / page * page;
}

static void *map_pages(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *remap_pages(void *block, size_t old_size, size_t new_size)
{
#ifdef __SANITIZE_THREAD__
    /* ThreadSanitizer does not follow mremap, and would hold an address's last owner against its next. */
    void *grown = map_pages(new_size);
    if (grown == MAP_FAILED) return grown;
    memcpy(grown, block, old_size);
    munmap(block, old_size);
    return grown;
#else
    return mremap(block, old_size, new_size, MREMAP_MAYMOVE);
#endif
}

void *mem_grow(void *block, size_t old_size, size_t new_size)
{
    int saved = errno;
    void *grown = block ? remap_pages(block, old_size, new_size) : map_pages(new_size);
    errno = saved;
    if (grown == MAP_FAILED) {
        failures++;
        return NULL;
    }
    mapped += in_whole_pages(new_size) - (block ? in_whole_pages(old_size) : 0);
    return grown;
}

void mem_release(void *block, size_t size)
{
    if (block && !munmap(block, size)) mapped -= in_whole_pages(size);
}

size_t mem_mapped(void)
{
    return mapped;
}

size_t mem_failures(void)
{
    return failures;
}
