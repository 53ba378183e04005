// Memory that is released all at once. A zeroed arena is empty. An arena serves one thread.
// Allocations return NULL when memory runs out, and never otherwise: wrap them in HW_NEED.
#pragma once

#include "base/error.h"

struct hw_arena {
    struct hw_arena_chunk *chunks;
    char *next;
    size_t room;
};

// Zeroed, and aligned to 8 bytes.
void *hw_arena_alloc(struct hw_arena *arena, size_t count, size_t item_size);
void *hw_arena_copy(struct hw_arena *arena, const void *items, size_t count, size_t item_size);

#define hw_arena_new(arena, type, count) ((type *)hw_arena_alloc((arena), (count), sizeof(type)))
#define hw_arena_copy_vec(arena, vec)                                                              \
    ((__typeof__((vec)->at))hw_arena_copy((arena), (vec)->at, (vec)->count, sizeof *(vec)->at))

// A NUL-terminated copy of `size` bytes.
char *hw_arena_string(struct hw_arena *arena, const char *text, size_t size);
HW_PRINTF(2) char *hw_arena_printf(struct hw_arena *arena, const char *format, ...);

// Hands the memory of `donor`, such as a worker thread's, to `arena`. The donor is then empty.
void hw_arena_adopt(struct hw_arena *arena, struct hw_arena *donor);

// Forgets every allocation but keeps a chunk, for scratch space that is used again and again.
void hw_arena_reset(struct hw_arena *arena);

void hw_arena_free(struct hw_arena *arena);
