// What every unit test includes.
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        hw_error *unexpected = (call);                                                             \
        if (unexpected)                                                                            \
            fail_msg("%s", unexpected->message);                                                   \
    } while (0)

#define assert_fails_with(call, clue)                                                              \
    do {                                                                                           \
        hw_error *expected = (call);                                                               \
        assert_non_null(expected);                                                                 \
        if (!strstr(expected->message, clue))                                                      \
            fail_msg("'%s' lacks '%s'", expected->message, clue);                                  \
        hw_error_free(expected);                                                                   \
    } while (0)

// SplitMix64: the same numbers from the same seed, everywhere.
static inline uint64_t next_random(uint64_t *seed)
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}
