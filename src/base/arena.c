#include "base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>

enum { FIRST_CHUNK_SIZE = 16 << 10, LARGEST_CHUNK_SIZE = 1 << 20 };

// Under AddressSanitizer a poisoned gap follows each allocation, so that overruns still show.
#if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
enum { GAP = 8 };
#else
enum { GAP = 0 };
#endif

struct hw_arena_chunk {
    struct hw_arena_chunk *older;
    size_t size;
    char bytes[];
};

static void start_on(struct hw_arena *arena, struct hw_arena_chunk *chunk)
{
    *arena = (struct hw_arena){chunk, chunk->bytes, chunk->size};
    ASAN_POISON_MEMORY_REGION(chunk->bytes, chunk->size);
}

static bool add_chunk(struct hw_arena *arena, size_t least)
{
    size_t usual =
        arena->chunks ? HW_MIN(2 * arena->chunks->size, LARGEST_CHUNK_SIZE) : FIRST_CHUNK_SIZE;
    size_t size = HW_MAX(least, usual);
    struct hw_arena_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        return false;
    *chunk = (struct hw_arena_chunk){arena->chunks, size};
    start_on(arena, chunk);
    return true;
}

static void *take(struct hw_arena *arena, size_t count, size_t item_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size > SIZE_MAX / 2)
        return NULL;
    size_t padded = hw_align_up(size, 8) + GAP;
    if ((padded > arena->room || !arena->next) && !add_chunk(arena, padded))
        return NULL;
    void *memory = arena->next;
    arena->next += padded;
    arena->room -= padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *hw_arena_alloc(struct hw_arena *arena, size_t count, size_t item_size)
{
    void *memory = take(arena, count, item_size);
    return memory ? memset(memory, 0, count * item_size) : NULL;
}

void *hw_arena_copy(struct hw_arena *arena, const void *items, size_t count, size_t item_size)
{
    void *memory = take(arena, count, item_size);
    return memory && count ? memcpy(memory, items, count * item_size) : memory;
}

char *hw_arena_string(struct hw_arena *arena, const char *text, size_t size)
{
    char *copy = take(arena, size + 1, 1);
    if (!copy)
        return NULL;
    copy[size] = '\0';
    return size ? memcpy(copy, text, size) : copy;
}

char *hw_arena_printf(struct hw_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text;
    int size = vasprintf(&text, format, args);
    va_end(args);
    if (size < 0)
        return NULL;
    char *copy = hw_arena_string(arena, text, (size_t)size);
    free(text);
    return copy;
}

void hw_arena_adopt(struct hw_arena *arena, struct hw_arena *donor)
{
    struct hw_arena_chunk **end = &donor->chunks;
    while (*end)
        end = &(*end)->older;
    *end = arena->chunks;
    if (donor->next)
        *arena = *donor;
    *donor = (struct hw_arena){0};
}

void hw_arena_reset(struct hw_arena *arena)
{
    struct hw_arena_chunk *kept = arena->chunks;
    if (!kept)
        return;
    arena->chunks = HW_TAKE(kept->older);
    hw_arena_free(arena);
    start_on(arena, kept);
}

void hw_arena_free(struct hw_arena *arena)
{
    while (arena->chunks) {
        struct hw_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->older;
        free(chunk);
    }
    *arena = (struct hw_arena){0};
}
