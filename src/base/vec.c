#include "base/vec.h"

#include <stdint.h>
#include <string.h>

bool vec_grow_(void *items, size_t *cap, size_t wanted, size_t item_size)
{
    if (wanted > SIZE_MAX / 4 / item_size) return false;
    size_t grown = *cap ? *cap * 2 : 16;
    if (grown < wanted) grown = wanted;
    void *block;
    memcpy((void *)&block, items, sizeof block);
    block = mem_grow(block, *cap * item_size, grown * item_size);
    if (!block) return false;
    memcpy(items, (void *)&block, sizeof block);
    *cap = grown;
    return true;
}

static void swap(char *a, char *b, size_t size)
{
    char spare[64];
    for (size_t done = 0; done < size; done += sizeof spare) {
        size_t part = size - done < sizeof spare ? size - done : sizeof spare;
        memcpy(spare, a + done, part);
        memcpy(a + done, b + done, part);
        memcpy(b + done, spare, part);
    }
}

static void sift_down(char *heap, size_t root, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    for (size_t child = 2 * root + 1; child < count; root = child, child = 2 * root + 1) {
        if (child + 1 < count && compare(heap + child * size, heap + (child + 1) * size) < 0) child++;
        if (compare(heap + root * size, heap + child * size) >= 0) return;
        swap(heap + root * size, heap + child * size, size);
    }
}

void sort_in_place(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *))
{
    char *heap = items;
    for (size_t i = count / 2; i-- > 0;) sift_down(heap, i, count, item_size, compare);
    for (size_t end = count; end-- > 1;) {
        swap(heap, heap + end * item_size, item_size);
        sift_down(heap, 0, end, item_size, compare);
    }
}
