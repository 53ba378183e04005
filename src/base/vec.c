#include "base/vec.h"

// The layout that every HW_VEC shares.
struct __attribute__((may_alias)) any_vec {
    char *at;
    size_t count, capacity;
};

void hw_vec_free(void *vec)
{
    struct any_vec *v = vec;
    free(v->at);
    *v = (struct any_vec){0};
}

hw_error *hw_vec_grow(void *vec, size_t extra, size_t item_size)
{
    struct any_vec *v = vec;
    if (extra <= v->capacity - v->count)
        return NULL;
    if (extra > SIZE_MAX / 2 - v->count)
        return hw_out_of_memory();
    size_t capacity = HW_MAX(v->count + extra, HW_MAX(2 * v->capacity, 8));
    v->at = HW_NEED(reallocarray(v->at, capacity, item_size));
    v->capacity = capacity;
    return NULL;
}

hw_error *hw_vec_append_sized(void *vec, const void *items, size_t count, size_t item_size)
{
    struct any_vec *v = vec;
    if (count == 0)
        return NULL;
    HW_TRY(hw_vec_grow(v, count, item_size));
    memcpy(v->at + v->count * item_size, items, count * item_size);
    v->count += count;
    return NULL;
}

hw_error *hw_vec_resize_sized(void *vec, size_t count, size_t item_size)
{
    struct any_vec *v = vec;
    if (count > v->count) {
        HW_TRY(hw_vec_grow(v, count - v->count, item_size));
        memset(v->at + v->count * item_size, 0, (count - v->count) * item_size);
    }
    v->count = count;
    return NULL;
}
