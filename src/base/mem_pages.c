/* mem_pages.c: mem.h for the user's process. Safe inside allocation hooks: it never calls malloc. */
#include "base/mem.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { MAX_MAPPINGS = 4096 };

static atomic_bool has_failed;
/* What is mapped, for mem_release_all. A block that finds no room here is only ever released by its owner. */
static struct mapping {
    void *_Atomic start;
    size_t size;
} mappings[MAX_MAPPINGS];

/* NULL on either side adds or removes an entry. */
static void replace_mapping(void *before, void *after, size_t size)
{
    for (struct mapping *mapping = mappings; mapping < mappings + MAX_MAPPINGS; mapping++) {
        void *expected = before;
        if (mapping->start != before || !atomic_compare_exchange_strong(&mapping->start, &expected, after)) continue;
        if (after) mapping->size = size;
        return;
    }
}

void *mem_grow(void *block, size_t old_size, size_t new_size)
{
    int saved = errno;
    /* First, because another thread may be given the old address as soon as it is free. */
    if (block) replace_mapping(block, NULL, 0);
    void *grown = block ? mremap(block, old_size, new_size, MREMAP_MAYMOVE)
                        : mmap(NULL, new_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved;
    if (grown == MAP_FAILED) {
        has_failed = true;
        replace_mapping(NULL, block, old_size);
        return NULL;
    }
    replace_mapping(NULL, grown, new_size);
    return grown;
}

void mem_release(void *block, size_t size)
{
    if (!block) return;
    replace_mapping(block, NULL, 0);
    munmap(block, size);
}

void mem_release_all(void)
{
    for (struct mapping *mapping = mappings; mapping < mappings + MAX_MAPPINGS; mapping++)
        mem_release(mapping->start, mapping->size);
}

bool mem_has_failed(void)
{
    return has_failed;
}
