// The two directions between a binary's functions and a profile's names.
#pragma once

#include "bolt/profile.h"
#include "program/names.h"

// Enters functions into a profile as they come up.
struct hw_namer {
    const struct hw_binary *binary;
    struct hw_profile *profile;
    hw_u32_vec known; // by function of the binary: its index in the profile plus one
    struct hw_buf name;
};

hw_error *hw_namer_init(struct hw_namer *namer, const struct hw_binary *binary,
                        struct hw_profile *profile);

// The profile's index for a function of the binary that has been entered. HW_NONE stays HW_NONE.
static inline uint32_t hw_namer_index(const struct hw_namer *namer, uint32_t func)
{
    return func == HW_NONE ? HW_NONE : namer->known.at[func] - 1;
}

hw_error *hw_namer_enter_new(struct hw_namer *namer, uint32_t func);

// The same for any function, which is entered if it is new.
static inline hw_error *hw_namer_enter(struct hw_namer *namer, uint32_t func, uint32_t *index)
{
    if (func != HW_NONE && !namer->known.at[func])
        HW_TRY(hw_namer_enter_new(namer, func));
    *index = hw_namer_index(namer, func);
    return NULL;
}

// Adds a record between two locations whose `func` is one of the binary.
static inline hw_error *hw_namer_add_branch(struct hw_namer *namer, struct hw_branch_record record)
{
    HW_TRY(hw_vec_push(&namer->profile->branches, record));
    struct hw_branch_record *added = hw_vec_last(&namer->profile->branches);
    HW_TRY(hw_namer_enter(namer, record.from.func, &added->from.func));
    return hw_namer_enter(namer, record.to.func, &added->to.func);
}

void hw_namer_free(struct hw_namer *namer);

// Fills `funcs` with the function of the binary, or HW_NONE, for each name of the profile.
hw_error *hw_find_named_funcs(const struct hw_binary *binary, const struct hw_profile *profile,
                              hw_u32_vec *funcs);
