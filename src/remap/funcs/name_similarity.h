// A function's name, boiled down to what tells whether another is the same function renamed.
#pragma once

#include "base/buf.h"

// For `_ZN2db5TableIiE7findRowEPKc.llvm.42/1`, which is db::Table<int>::findRow(char const *):
struct hw_name_sketch {
    uint64_t stem;   // a hash of _ZN2db5TableIiE7findRowEPKc
    uint32_t family; // of db::Table::findRow
    uint32_t scope;  // of db::Table
    uint32_t base;   // of findRow

    // Sets, hashed to bits.
    uint64_t scope_words; // table
    uint64_t base_words;  // find, row
    uint64_t tokens[4];   // each identifier in the stem, with the one before it
};

// A function without a name gets a zeroed sketch. `scratch` is overwritten.
void hw_name_sketch(const char *name, struct hw_buf *scratch, struct hw_name_sketch *sketch);

// From 0 to 1, which is for names that differ only in what compilers and linkers append.
// `base_share` is how much the base counts against the scope: `run` says less than its class.
float hw_name_similarity(const struct hw_name_sketch *a, const struct hw_name_sketch *b,
                         float base_share);
