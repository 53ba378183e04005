// A least-significant-digit radix sort of (key, position) pairs. The items move only once, at the
// end, and digits in which all keys agree cost nothing.
#include "base/sort.h"

enum { DIGIT_BITS = 11, BUCKETS = 1 << DIGIT_BITS, FEW_ITEMS = 96, PREFETCH_AHEAD = 16 };

struct __attribute__((packed)) pair {
    uint64_t key;
    uint32_t position;
};

static void insertion_sort(struct pair *pairs, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct pair moving = pairs[i];
        size_t at = i;
        for (; at > 0 && pairs[at - 1].key > moving.key; at--)
            pairs[at] = pairs[at - 1];
        pairs[at] = moving;
    }
}

static void distribute(const struct pair *from, struct pair *to, size_t count, unsigned shift)
{
    uint32_t starts[BUCKETS] = {0};
    for (size_t i = 0; i < count; i++)
        starts[from[i].key >> shift & (BUCKETS - 1)]++;
    for (uint32_t bucket = 0, total = 0; bucket < BUCKETS; bucket++) {
        total += starts[bucket];
        starts[bucket] = total - starts[bucket];
    }
    for (size_t i = 0; i < count; i++)
        to[starts[from[i].key >> shift & (BUCKETS - 1)]++] = from[i];
}

// `pairs` has room for twice `count`. Returns the half that holds the result.
static struct pair *sort_pairs(struct pair *pairs, size_t count)
{
    if (count <= FEW_ITEMS) {
        insertion_sort(pairs, count);
        return pairs;
    }
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++)
        varying |= pairs[i].key ^ pairs[0].key;
    struct pair *spare = pairs + count;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        distribute(pairs, spare, count, shift);
        varying &= ~((uint64_t)(BUCKETS - 1) << shift);
        struct pair *sorted = spare;
        spare = pairs;
        pairs = sorted;
    }
    return pairs;
}

static bool is_sorted(const char *keys, size_t count, size_t item_size, size_t key_size)
{
    for (size_t i = 1; i < count; i++, keys += item_size)
        if (hw_sort_key(keys, key_size) > hw_sort_key(keys + item_size, key_size))
            return false;
    return true;
}

hw_error *hw_radix_sort(void *items, size_t count, size_t item_size, size_t key_offset,
                        size_t key_size)
{
    assert((key_size == 4 || key_size == 8) && item_size % 4 == 0);
    char *bytes = items;
    if (count < 2 || is_sorted(bytes + key_offset, count, item_size, key_size))
        return NULL;
    if (count > UINT32_MAX)
        return hw_out_of_memory();
    HW_AUTO(free) struct pair *pairs = HW_NEED(reallocarray(NULL, 2 * count, sizeof *pairs));
    HW_AUTO(free) char *copy = HW_NEED(reallocarray(NULL, count, item_size));
    for (uint32_t i = 0; i < count; i++)
        pairs[i] = (struct pair){hw_sort_key(bytes + i * item_size + key_offset, key_size), i};
    const struct pair *order = sort_pairs(pairs, count);
    memcpy(copy, bytes, count * item_size);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(copy +
                           order[HW_MIN(i + PREFETCH_AHEAD, count - 1)].position * item_size);
        hw_copy_item(bytes + i * item_size, copy + order[i].position * item_size, item_size);
    }
    return NULL;
}

void hw_sort_runs(void *items, size_t count, size_t item_size, size_t key_offset, size_t key_size,
                  int (*compare)(const void *, const void *))
{
    for (size_t start = 0, end; start < count; start = end) {
        char *first = (char *)items + start * item_size, *item = first + item_size;
        uint64_t key = hw_sort_key(first + key_offset, key_size);
        bool in_order = true;
        for (end = start + 1; end < count && hw_sort_key(item + key_offset, key_size) == key;
             end++, item += item_size)
            in_order = in_order && compare(item - item_size, item) <= 0;
        if (!in_order)
            qsort(first, end - start, item_size, compare);
    }
}
