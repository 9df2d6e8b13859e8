#include "card/library/ranges.h"

#include "base/util.h"

size_t ranges_after(const ranges *list, uintptr_t address)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->at[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct range *ranges_find(const ranges *list, uintptr_t address)
{
    size_t index = ranges_after(list, address);
    return index < list->count && list->at[index].start <= address ? &list->at[index] : NULL;
}

void ranges_splice(ranges *list, size_t index, size_t removed, const struct range *added, size_t count)
{
    if (!vec_reserve(list, list->count + count)) return;
    if (count != removed)
        memmove(list->at + index + count, list->at + index + removed,
                (list->count - index - removed) * sizeof *list->at);
    for (size_t i = 0; i < count; i++) list->at[index + i] = added[i];
    list->count = list->count + count - removed;
}
