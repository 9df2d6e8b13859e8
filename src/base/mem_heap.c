/* mem_heap.c: mem.h for the executable. */
#include "base/mem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *mem_grow(void *block, size_t old_size, size_t new_size)
{
    char *grown = realloc(block, new_size ? new_size : 1);
    if (!grown) {
        fprintf(stderr, "caulk: out of memory (asked for %zu bytes)\n", new_size);
        exit(2);
    }
    memset(grown + old_size, 0, new_size - old_size);
    return grown;
}

void mem_release(void *block, size_t size)
{
    (void)size;
    free(block);
}

size_t mem_mapped(void)
{
    return 0;
}

size_t mem_failures(void)
{
    return 0;
}
