// A least-significant-digit radix sort. Each item is stood for by one word: 32 bits of its key
// above its position. The items move only once, at the end, and bits in which all keys agree cost
// nothing.
#include "base/sort.h"

enum {
    MAX_DIGIT_BITS = 11,
    FEW_ITEMS = 32,
    SMALL_ROOM = 1024, // in words; all threads share the heap's lock, so small sorts avoid it
    SHORT_RUN = 16,
    PREFETCH_AHEAD = 16
};

static void insertion_sort(uint64_t *words, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t moving = words[i];
        size_t at = i;
        for (; at > 0 && words[at - 1] >> 32 > moving >> 32; at--)
            words[at] = words[at - 1];
        words[at] = moving;
    }
}

static void distribute(const uint64_t *from, uint64_t *to, size_t count, unsigned shift,
                       uint32_t buckets)
{
    uint32_t starts[1 << MAX_DIGIT_BITS];
    memset(starts, 0, buckets * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[from[i] >> shift & (buckets - 1)]++;
    for (uint32_t bucket = 0, total = 0; bucket < buckets; bucket++) {
        total += starts[bucket];
        starts[bucket] = total - starts[bucket];
    }
    for (size_t i = 0; i < count; i++)
        to[starts[from[i] >> shift & (buckets - 1)]++] = from[i];
}

static bool is_sorted(const char *keys, size_t count, size_t item_size, size_t key_size)
{
    for (size_t i = 1; i < count; i++, keys += item_size)
        if (hw_sort_key(keys, key_size) > hw_sort_key(keys + item_size, key_size))
            return false;
    return true;
}

// Sorts by the upper halves. The two arrays may change roles.
static void sort_words(uint64_t **words, uint64_t **spare, size_t count)
{
    if (count <= FEW_ITEMS) {
        insertion_sort(*words, count);
        return;
    }
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++)
        varying |= ((*words)[i] ^ **words) >> 32 << 32;
    uint32_t buckets = 1u << HW_MIN(65 - __builtin_clzll(count), MAX_DIGIT_BITS);
    while (varying && !is_sorted((const char *)*words + 4, count, sizeof **words, 4)) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        distribute(*words, *spare, count, shift, buckets);
        varying &= ~((uint64_t)(buckets - 1) << shift);
        uint64_t *sorted = *spare;
        *spare = *words;
        *words = sorted;
    }
}

// Leaves the items' positions, in the order of their keys, in the lower halves of one half of
// `room`.
static const uint64_t *find_order(const char *keys, size_t count, size_t item_size, size_t key_size,
                                  uint64_t *room)
{
    uint64_t *words = room, *spare = room + count, upper_varying = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = hw_sort_key(keys + i * item_size, key_size);
        words[i] = key << 32 | i;
        upper_varying |= (key ^ hw_sort_key(keys, key_size)) >> 32;
    }
    sort_words(&words, &spare, count);
    if (upper_varying) {
        for (size_t i = 0; i < count; i++) {
            uint32_t position = (uint32_t)words[i];
            words[i] = (uint64_t)hw_load32(keys + position * item_size + 4) << 32 | position;
        }
        sort_words(&words, &spare, count);
    }
    return words;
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
    uint64_t small[SMALL_ROOM];
    size_t size = count * (2 * sizeof *small + item_size);
    HW_AUTO(free) uint64_t *large = size > sizeof small ? HW_NEED(malloc(size)) : NULL;
    uint64_t *room = large ?: small;
    char *copy = (char *)(room + 2 * count);
    const uint64_t *order = find_order(bytes + key_offset, count, item_size, key_size, room);
    memcpy(copy, bytes, count * item_size);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(copy +
                           (uint32_t)order[HW_MIN(i + PREFETCH_AHEAD, count - 1)] * item_size);
        hw_copy_item(bytes + i * item_size, copy + (uint32_t)order[i] * item_size, item_size);
    }
    return NULL;
}

// Most runs are too short to repay a call of qsort().
static void sort_run(char *items, size_t count, size_t item_size,
                     int (*compare)(const void *, const void *))
{
    _Alignas(uint64_t) char moving[64];
    if (count > SHORT_RUN || item_size > sizeof moving) {
        qsort(items, count, item_size, compare);
        return;
    }
    for (char *next = items + item_size; next < items + count * item_size; next += item_size) {
        char *at = next;
        hw_copy_item(moving, next, item_size);
        for (; at > items && compare(at - item_size, moving) > 0; at -= item_size)
            hw_copy_item(at, at - item_size, item_size);
        hw_copy_item(at, moving, item_size);
    }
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
            sort_run(first, end - start, item_size, compare);
    }
}
