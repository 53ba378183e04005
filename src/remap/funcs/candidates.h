// Where to look for an old function whose name leaves a doubt.
#pragma once

#include "remap/state.h"

struct hw_candidate {
    uint32_t old, new;
    float name;     // hw_name_similarity()
    float callers;  // the share of the old one's calls that come from where the new one is called
    float nearness; // how well it sits among the matches of the old one's neighbours
    float code;     // hw_code_similarity(), once it has been hashed
    float score;
};

enum { HW_SHORTLIST = 4 };

struct hw_keyed_func {
    uint64_t key;
    uint32_t func;
};
typedef HW_VEC(struct hw_keyed_func) hw_func_index;

struct hw_search {
    const struct hw_remapping *remapping;
    hw_func_index by_name;            // under the stem, family, scope and base of each new function
    hw_func_index by_hash;            // empty until hw_search_add_hashes()
    HW_VEC(struct hw_old_call) calls; // by callee, the most frequent first
    hw_func_index olds_by_number;
};

hw_error *hw_search_init(struct hw_search *search, const struct hw_remapping *remapping);
void hw_search_free(struct hw_search *search);

// Lets `funcs`, which have been hashed, be found by their hashes alone.
hw_error *hw_search_add_hashes(struct hw_search *search, const hw_u32_vec *funcs);

// Fills `list` with the most promising new functions that are still unmatched, judged without their
// code. Unused items have no `new`.
void hw_search_shortlist(const struct hw_search *search, uint32_t old,
                         struct hw_candidate list[HW_SHORTLIST]);
