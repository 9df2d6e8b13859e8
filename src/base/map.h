/* map.h: a hash map from 64-bit keys to 64-bit values.
 *
 * Linear probing. Key 0 marks an empty slot and cannot be stored. cap is a power of two and a quarter of the slots
 * stay empty, so every probe ends. A zeroed map is empty, and a failed call leaves it unchanged. */
#ifndef CAULK_MAP_H
#define CAULK_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key, value;
};

struct map {
    struct map_slot *slots;
    size_t cap, count;
};

bool map_grow_(struct map *map);
/* Moves the key's value to *value. False if the key is absent. */
bool map_take(struct map *map, uint64_t key, uint64_t *value);
void map_free(struct map *map);

static inline size_t map_home_(const struct map *map, uint64_t key)
{
    return (size_t)((key * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & (map->cap - 1);
}

static inline struct map_slot *map_probe_(const struct map *map, uint64_t key)
{
    size_t i = map_home_(map, key);
    while (map->slots[i].key && map->slots[i].key != key) i = (i + 1) & (map->cap - 1);
    return &map->slots[i];
}

/* The pointers that these two return are valid until the map next changes. */
static inline uint64_t *map_find(const struct map *map, uint64_t key)
{
    if (!map->count) return NULL;
    struct map_slot *slot = map_probe_(map, key);
    return slot->key ? &slot->value : NULL;
}

/* Adds the key with value 0 if it is absent. NULL if memory ran out. */
static inline uint64_t *map_ensure(struct map *map, uint64_t key)
{
    if (map->count * 4 >= map->cap * 3 && !map_grow_(map)) return NULL;
    struct map_slot *slot = map_probe_(map, key);
    if (!slot->key) {
        *slot = (struct map_slot){key, 0};
        map->count++;
    }
    return &slot->value;
}

/* 0 if the key is absent. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    const uint64_t *value = map_find(map, key);
    return value ? *value : 0;
}

static inline bool map_put(struct map *map, uint64_t key, uint64_t value)
{
    uint64_t *slot = map_ensure(map, key);
    if (slot) *slot = value;
    return slot != NULL;
}

#endif
