// Small things that every file needs: scope guards, counts that saturate, unaligned loads.
#pragma once

#include <assert.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The index of nothing: no function, no block, no symbol.
#define HW_NONE UINT32_MAX

#define HW_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define HW_MAX(a, b) ((a) > (b) ? (a) : (b))
#define HW_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define HW_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define HW_UNUSED __attribute__((unused))

// For a list of X(name, text): static const char *const texts[] = {LIST(HW_TEXT_OF)};
#define HW_TEXT_OF(name, text) text,

// Releases a struct when its scope ends: HW_SCOPED(hw_arena_free) struct hw_arena arena = {0};
#define HW_SCOPED(release) __attribute__((cleanup(release)))

// Releases a pointer when its scope ends: HW_AUTO(hw_binary_close) struct hw_binary *bin = NULL;
// The header that declares `release` names it in HW_DEFINE_AUTO. Every such function takes NULL.
#define HW_AUTO(release) __attribute__((cleanup(release##_auto)))
#define HW_DEFINE_AUTO(release)                                                                    \
    static inline void release##_auto(void *variable)                                              \
    {                                                                                              \
        void *pointer;                                                                             \
        memcpy(&pointer, variable, sizeof pointer);                                                \
        release(pointer);                                                                          \
    }
HW_DEFINE_AUTO(free)

// Takes a pointer out of the care of its scope guard.
#define HW_TAKE(variable)                                                                          \
    ({                                                                                             \
        __auto_type taken_ = (variable);                                                           \
        (variable) = NULL;                                                                         \
        taken_;                                                                                    \
    })

static inline void hw_fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

// BOLT reads counts as signed numbers, so sums stop here instead of wrapping.
#define HW_COUNT_MAX ((uint64_t)INT64_MAX)

// Adds to a count. Neither operand may be above HW_COUNT_MAX.
static inline void hw_add(uint64_t *sum, uint64_t count)
{
    *sum = HW_MIN(*sum + count, HW_COUNT_MAX);
}

// A product of counts, which stops at HW_COUNT_MAX.
static inline uint64_t hw_multiply(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? HW_COUNT_MAX : HW_MIN(product, HW_COUNT_MAX);
}

// A real number that holds any count exactly. `long double` would round differently on each CPU.
#ifdef __x86_64__
typedef __float128 hw_quad;
#else
typedef long double hw_quad;
#endif

// `part` as a percentage of `whole`; 0 of nothing.
static inline double hw_percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

// `alignment` is a power of two.
static inline uint64_t hw_align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline bool hw_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool hw_ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

// Asks for the start of an array that is about to be read. The hardware's own prefetcher has barely
// started when a short one ends.
static inline void hw_prefetch(const void *data, size_t size)
{
    for (size_t at = 0; at < HW_MIN(size, 1024); at += 64)
        __builtin_prefetch((const char *)data + at);
}

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read in the host's byte order");

#define HW_DEFINE_LOAD(bits)                                                                       \
    static inline uint##bits##_t hw_load##bits(const void *at)                                     \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, at, sizeof value);                                                          \
        return value;                                                                              \
    }
HW_DEFINE_LOAD(16)
HW_DEFINE_LOAD(32)
HW_DEFINE_LOAD(64)
