// Hash maps from a number or a string to an index. A zeroed map is empty.
#pragma once

#include "base/arena.h"
#include "base/vec.h"

struct hw_map {
    struct hw_map_slot *slots;
    size_t count, capacity;
};

// The value of `key`, or HW_NONE.
uint32_t hw_map_get(const struct hw_map *map, uint64_t key);

// Gives `key` the value in `*value` unless it has one already, which then replaces `*value`.
hw_error *hw_map_add(struct hw_map *map, uint64_t key, uint32_t *value);

// Gives `key` a value, which must not be HW_NONE, whether or not it had one.
hw_error *hw_map_set(struct hw_map *map, uint64_t key, uint32_t value);

// Starts to load the place of `key`, for a look-up that is soon to come.
void hw_map_prefetch(const struct hw_map *map, uint64_t key);

// Makes room for `count` keys in all, which saves growing step by step.
hw_error *hw_map_reserve(struct hw_map *map, size_t count);

void hw_map_free(struct hw_map *map);

struct hw_string {
    const char *text;
    size_t size;
};

// Distinct strings, numbered from 0 in the order of their arrival.
struct hw_strings {
    HW_VEC(struct hw_string) items; // NUL-terminated copies, which never move
    struct hw_map by_hash;
    struct hw_arena arena;
};

// The number of a string, or HW_NONE.
uint32_t hw_strings_find(const struct hw_strings *strings, const char *text, size_t size);

// The number of a string, which is copied in if it is new.
hw_error *hw_strings_add(struct hw_strings *strings, const char *text, size_t size, uint32_t *id);

void hw_strings_free(struct hw_strings *strings);

// A number of 1 to 63 `bits` that depends on all of `key`.
static inline size_t hw_scatter(uint64_t key, unsigned bits)
{
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits);
}

// XXH3, the hash of BOLT's formats too.
uint64_t hw_hash(const void *data, size_t size);
