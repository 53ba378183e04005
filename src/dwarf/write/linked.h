// Bytes with holes for offsets that are not known yet. A zeroed one is empty, and like any buffer
// it is checked once, at the end.
#pragma once

#include "dwarf/sections.h"

enum { HW_LINK_SIZE = 4 };

struct hw_link {
    uint32_t at;
    uint32_t die;    // whose offset in the unit is added; or HW_NONE
    uint8_t section; // the offset of the unit's part of which is added; or HW_DEBUG_COUNT
    bool is_leb128;  // padded to the same size
};

struct hw_linked {
    struct hw_buf bytes;
    HW_VEC(struct hw_link) links;
};

static inline void hw_linked_put(struct hw_linked *out, uint64_t value, struct hw_link link)
{
    link.at = (uint32_t)out->bytes.size;
    hw_buf_integer(&out->bytes, value, HW_LINK_SIZE);
    HW_AUTO(hw_error_free) hw_error *error = hw_vec_push(&out->links, link);
    out->bytes.failed |= error != NULL;
}

// A place in one: how many bytes and links come before it.
struct hw_linked_mark {
    uint32_t bytes, links;
};

static inline struct hw_linked_mark hw_linked_end(const struct hw_linked *linked)
{
    return (struct hw_linked_mark){(uint32_t)linked->bytes.size, (uint32_t)linked->links.count};
}

static inline void hw_linked_append(struct hw_linked *out, const struct hw_linked *from,
                                    struct hw_linked_mark start, struct hw_linked_mark end)
{
    uint32_t shift = (uint32_t)out->bytes.size - start.bytes;
    out->bytes.failed |= from->bytes.failed;
    if (end.bytes > start.bytes)
        hw_buf_put(&out->bytes, from->bytes.data + start.bytes, end.bytes - start.bytes);
    for (uint32_t i = start.links; i < end.links; i++) {
        struct hw_link link = from->links.at[i];
        link.at += shift;
        HW_AUTO(hw_error_free) hw_error *error = hw_vec_push(&out->links, link);
        out->bytes.failed |= error != NULL;
    }
}

static inline void hw_linked_free(struct hw_linked *linked)
{
    hw_buf_free(&linked->bytes);
    hw_vec_free(&linked->links);
}

// A record that starts with its length: what the first returns, the second takes.
static inline size_t hw_length_begin(struct hw_buf *out)
{
    hw_buf_integer(out, 0, sizeof(uint32_t));
    return out->size;
}

static inline void hw_length_end(struct hw_buf *out, size_t start)
{
    uint32_t length = (uint32_t)(out->size - start);
    if (!out->failed)
        memcpy(out->data + start - sizeof length, &length, sizeof length);
}
