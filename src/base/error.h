// Errors are values. A function that can fail returns NULL for success, or an error that its caller
// now owns. The message names the file, the place and the cause, and where it can, the way out.
#pragma once

#include "base/util.h"

enum hw_error_kind {
    HW_ERR_USAGE = 1,   // the request itself is wrong
    HW_ERR_FORMAT,      // an input is malformed
    HW_ERR_MISMATCH,    // the inputs are sound but do not belong together
    HW_ERR_UNSUPPORTED, // an input is of a kind that hotweld does not handle
    HW_ERR_SYSTEM,      // a system call failed, or memory ran out
};

typedef struct hotweld_error {
    enum hw_error_kind kind;
    const char *message;
    unsigned remedies; // see base/remedy.h
} hw_error;

__attribute__((returns_nonnull, cold)) hw_error *hw_out_of_memory(void);

__attribute__((returns_nonnull, cold))
HW_PRINTF(2) hw_error *hw_fail(enum hw_error_kind kind, const char *format, ...);

// A system error: the formatted text, a colon, and what errno means.
__attribute__((returns_nonnull, cold))
HW_PRINTF(1) hw_error *hw_fail_errno(const char *format, ...);

// Consumes `error` and returns it behind the formatted text and a colon. NULL stays NULL.
HW_PRINTF(2) hw_error *hw_error_within(hw_error *error, const char *format, ...);

void hw_error_free(hw_error *error);
HW_DEFINE_AUTO(hw_error_free)

// Returns from the enclosing function if `call` fails.
#define HW_TRY(call)                                                                               \
    do {                                                                                           \
        hw_error *failure_ = (call);                                                               \
        if (__builtin_expect(failure_ != NULL, 0))                                                 \
            return failure_;                                                                       \
    } while (0)

// Yields a fresh allocation, or returns from the enclosing function if memory ran out.
#define HW_NEED(allocation)                                                                        \
    ({                                                                                             \
        __auto_type needed_ = (allocation);                                                        \
        if (__builtin_expect(needed_ == NULL, 0))                                                  \
            return hw_out_of_memory();                                                             \
        needed_;                                                                                   \
    })
