#include "base/map.h"

#include "base/mem.h"

enum { FIRST_CAP = 256 };

bool map_grow_(struct map *map)
{
    struct map grown = {.cap = map->cap ? map->cap * 2 : FIRST_CAP, .count = map->count};
    grown.slots = mem_grow(NULL, 0, grown.cap * sizeof *grown.slots);
    if (!grown.slots) return false;
    for (size_t i = 0; i < map->cap; i++)
        if (map->slots[i].key) *map_probe_(&grown, map->slots[i].key) = map->slots[i];
    map_free(map);
    *map = grown;
    return true;
}

bool map_take(struct map *map, uint64_t key, uint64_t *value)
{
    if (!map->count) return false;
    struct map_slot *slot = map_probe_(map, key);
    if (!slot->key) return false;
    *value = slot->value;
    /* Entries that probed past the hole move back into it, so that no tombstone is needed. */
    size_t mask = map->cap - 1, hole = (size_t)(slot - map->slots);
    for (size_t i = (hole + 1) & mask; map->slots[i].key; i = (i + 1) & mask) {
        if (((i - map_home_(map, map->slots[i].key)) & mask) < ((i - hole) & mask)) continue;
        map->slots[hole] = map->slots[i];
        hole = i;
    }
    map->slots[hole].key = 0;
    map->count--;
    return true;
}

void map_free(struct map *map)
{
    mem_release(map->slots, map->cap * sizeof *map->slots);
    *map = (struct map){0};
}
