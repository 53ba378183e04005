// Sets of small numbers, as arrays of 64-bit words.
#pragma once

#include "base/util.h"

// The words that a set of numbers up to and including `last` takes.
static inline size_t hw_bit_words(size_t last)
{
    return last / 64 + 1;
}

static inline bool hw_bit(const uint64_t *bits, size_t at)
{
    return bits[at / 64] >> (at % 64) & 1;
}

static inline void hw_bit_set(uint64_t *bits, size_t at)
{
    bits[at / 64] |= (uint64_t)1 << (at % 64);
}

static inline void hw_bit_clear(uint64_t *bits, size_t at)
{
    bits[at / 64] &= ~((uint64_t)1 << (at % 64));
}

// The least member in [at, end), or `end`.
static inline size_t hw_bit_next(const uint64_t *bits, size_t at, size_t end)
{
    for (; at < end; at = (at | 63) + 1) {
        uint64_t rest = bits[at / 64] >> (at % 64);
        if (rest)
            return HW_MIN(at + (size_t)__builtin_ctzll(rest), end);
    }
    return end;
}

// The greatest member below `end`, or SIZE_MAX.
static inline size_t hw_bit_previous(const uint64_t *bits, size_t end)
{
    for (; end > 0; end = (end - 1) & ~(size_t)63) {
        uint64_t rest = bits[(end - 1) / 64] << (63 - (end - 1) % 64);
        if (rest)
            return end - 1 - (size_t)__builtin_clzll(rest);
    }
    return SIZE_MAX;
}

// Baseline x86-64 has no instruction for this, and the compiler's builtin is then a call.
static inline unsigned hw_popcount(uint64_t word)
{
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    return (unsigned)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

// The number of members in [at, end).
static inline size_t hw_bit_count(const uint64_t *bits, size_t at, size_t end)
{
    size_t count = 0;
    for (; at < end; at = (at | 63) + 1) {
        uint64_t rest = bits[at / 64] >> (at % 64);
        count += hw_popcount(end - at < 64 ? rest << (64 - (end - at)) : rest);
    }
    return count;
}
