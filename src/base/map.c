#include "base/map.h"

#include "base/mem.h"

enum { FIRST_CAP = 256 };

static void place_again(struct map *map, size_t position)
{
    struct map_slot entry = map->slots[position];
    map->slots[position].key = 0;
    *map_probe_(map, entry.key) = entry;
}

/* In place, so that a large table never exists twice. An entry's new home is its old one, or as far on as the old table
 * was long. Those that had wrapped round its end may land just past it, and get a second turn. */
bool map_grow_(struct map *map)
{
    size_t old_cap = map->cap, cap = old_cap ? 2 * old_cap : FIRST_CAP;
    struct map_slot *slots = mem_grow(map->slots, old_cap * sizeof *slots, cap * sizeof *slots);
    if (!slots) return false;
    map->slots = slots;
    map->cap = cap;
    for (size_t i = 0; i < old_cap; i++)
        if (slots[i].key) place_again(map, i);
    for (size_t i = old_cap; old_cap && i < cap && slots[i].key; i++) place_again(map, i);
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
