// Carries a profile from one build of a program to another.
#pragma once

#include "bolt/counts.h"
#include "remap/blocks/scores.h"

// The best reason there is to believe that two functions are the same.
#define HW_FUNC_MATCHES(X)                                                                         \
    X(NAME, "name")                                                                                \
    X(STEM, "name without suffixes")                                                               \
    X(GUID, "pseudo-probe GUID")                                                                   \
    X(HASH, "hash")                                                                                \
    X(SIMILAR_NAME, "similar name")                                                                \
    X(CALL_GRAPH, "call graph")                                                                    \
    X(CODE, "similar code")                                                                        \
    X(INLINED, "inlined into callers")                                                             \
    X(NONE, "no match")

enum hw_func_match {
#define X(name, text) HW_FUNC_BY_##name,
    HW_FUNC_MATCHES(X)
#undef X
        HW_FUNC_MATCH_COUNT
};

struct hw_remap_share {
    uint64_t count;
    double weight; // a fraction of all block executions, or samples, of the old profile
};

struct hw_remap_loss {
    char name[256]; // demangled, and cut short if need be
    double weight;
    bool is_whole; // the function has no match; else some of its blocks have none
};

enum { HW_REMAP_LOSSES = 10 };

struct hw_remap_stats {
    struct hw_remap_share funcs[HW_FUNC_MATCH_COUNT];
    struct hw_remap_share blocks[HW_BLOCK_MATCH_COUNT];
    struct hw_remap_loss losses[HW_REMAP_LOSSES]; // the heaviest first; unused ones weigh 0
    uint64_t new_callees; // new functions that got counts from their callers
    bool lacked_hashes;   // the profile was fdata, without its binary
};

// A profile of another build. Remapping adds to its names, and replaces its YAML functions.
struct hw_stale_profile {
    const char *name; // for messages
    struct hw_profile *profile;
    const struct hw_counts *counts; // on the binary that was profiled; NULL if that is not at hand
    const struct hw_bat *bat;       // of that binary; empty unless it was rewritten
};

// Fills zeroed `counts` on `cfgs`, those of the new binary. Functions that have not changed keep
// their exact counts, so a fresh profile comes to no harm. Zeroed `hashes` get those that were
// computed on the way.
hw_error *hw_remap(struct hw_cfgs *cfgs, const struct hw_stale_profile *old,
                   const struct hw_env *env, struct hw_counts *counts, struct hw_hashes *hashes,
                   struct hw_remap_stats *stats);
