// What an output of the optimizer remembers of its input: which file that was, and where each piece
// of the new code came from. It needs no symbols, and is loaded, so that no strip removes it.
#pragma once

#include "program/binary.h"

#define HW_PROVENANCE_SECTION ".hotweld.input"

// From `output` up to the next pair, the new code does what the input does from `input` on. There
// is one for each block, and for each call, branch, jump and return that the input has.
struct hw_address_pair {
    uint64_t output, input;
};

// A zeroed one is empty.
struct hw_provenance {
    const char *path;            // of the input, as it was given; NULL if it is unknown
    struct hw_build_id build_id; // of the input
    bool has_inlined_calls;      // which BAT cannot describe
    uint64_t start, end;         // of the new code; all other code is where the input has it
    HW_VEC(struct hw_address_pair) pairs; // by output address, which may repeat
};

// Whether hotweld, and not BOLT, has optimized the binary.
bool hw_is_our_output(const struct hw_binary *binary);

// `output` is one of ours, and needs only its headers. The result borrows from it.
hw_error *hw_provenance_read(const struct hw_binary *output, struct hw_provenance *provenance);
// Appends the section.
void hw_provenance_write(const struct hw_provenance *provenance, struct hw_buf *section);

bool hw_is_made_from(const struct hw_binary *output, const struct hw_provenance *provenance,
                     const struct hw_binary *input);

static inline void hw_provenance_free(struct hw_provenance *provenance)
{
    hw_vec_free(&provenance->pairs);
}
