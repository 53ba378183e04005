#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct __attribute__((packed)) hw_map_slot {
    uint64_t key;
    uint32_t stored; // the value plus one: a zeroed slot is free, and reads as HW_NONE
};

uint64_t hw_hash(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

static size_t home_of(const struct hw_map *map, uint64_t key)
{
    return hw_scatter(key, (unsigned)__builtin_ctzll(map->capacity));
}

void hw_map_prefetch(const struct hw_map *map, uint64_t key)
{
    if (map->capacity)
        __builtin_prefetch(&map->slots[home_of(map, key)]);
}

static struct hw_map_slot *slot_for(const struct hw_map *map, uint64_t key)
{
    size_t i = home_of(map, key);
    while (map->slots[i].stored && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

uint32_t hw_map_get(const struct hw_map *map, uint64_t key)
{
    return map->count ? slot_for(map, key)->stored - 1 : HW_NONE;
}

hw_error *hw_map_reserve(struct hw_map *map, size_t count)
{
    if (count * 3 <= map->capacity * 2)
        return NULL;
    struct hw_map grown = {.count = map->count, .capacity = 16};
    while (count * 3 > grown.capacity * 2)
        grown.capacity *= 2;
    grown.slots = HW_NEED(calloc(grown.capacity, sizeof *grown.slots));
    HW_EACH_OF (slot, map->slots, map->capacity)
        if (slot->stored)
            *slot_for(&grown, slot->key) = *slot;
    free(map->slots);
    *map = grown;
    return NULL;
}

hw_error *hw_map_add(struct hw_map *map, uint64_t key, uint32_t *value)
{
    assert(*value != HW_NONE);
    HW_TRY(hw_map_reserve(map, map->count + 1));
    struct hw_map_slot *slot = slot_for(map, key);
    if (!slot->stored) {
        *slot = (struct hw_map_slot){key, *value + 1};
        map->count++;
    }
    *value = slot->stored - 1;
    return NULL;
}

hw_error *hw_map_set(struct hw_map *map, uint64_t key, uint32_t value)
{
    assert(value != HW_NONE);
    HW_TRY(hw_map_reserve(map, map->count + 1));
    struct hw_map_slot *slot = slot_for(map, key);
    map->count += !slot->stored;
    *slot = (struct hw_map_slot){key, value + 1};
    return NULL;
}

void hw_map_free(struct hw_map *map)
{
    free(map->slots);
    *map = (struct hw_map){0};
}

// A string whose hash another string has taken is filed under the next free number.
static uint32_t find_string(const struct hw_strings *strings, const char *text, size_t size,
                            uint64_t *key)
{
    for (*key = hw_hash(text, size);; ++*key) {
        uint32_t id = hw_map_get(&strings->by_hash, *key);
        if (id == HW_NONE)
            return id;
        const struct hw_string *held = &strings->items.at[id];
        if (held->size == size && memcmp(held->text, text, size) == 0)
            return id;
    }
}

uint32_t hw_strings_find(const struct hw_strings *strings, const char *text, size_t size)
{
    uint64_t key;
    return find_string(strings, text, size, &key);
}

hw_error *hw_strings_add(struct hw_strings *strings, const char *text, size_t size, uint32_t *id)
{
    uint64_t key;
    *id = find_string(strings, text, size, &key);
    if (*id != HW_NONE)
        return NULL;
    *id = (uint32_t)strings->items.count;
    const char *copy = HW_NEED(hw_arena_string(&strings->arena, text, size));
    HW_TRY(hw_vec_push(&strings->items, {copy, size}));
    return hw_map_set(&strings->by_hash, key, *id);
}

void hw_strings_free(struct hw_strings *strings)
{
    hw_vec_free(&strings->items);
    hw_map_free(&strings->by_hash);
    hw_arena_free(&strings->arena);
}
