// One function in full: its blocks, instructions, counts, edges and pseudo probes.
#pragma once

#include "counts/counts.h"
#include "program/probes.h"
#include "report/names/labels.h"

struct hw_listing {
    struct hw_labels *labels;
    const struct hw_func_counts *counts;
    enum hw_profile_kind kind; // HW_PROFILE_EMPTY leaves the counts out
    // For the web page: an instruction starts with its size as one hex digit, not with its address,
    // and a function is named by its number and an offset, between tabs.
    bool is_terse;

    // Set by hw_listing_add_probes(), and else zeroed.
    struct hw_probes *probes;
    struct hw_func_probes func_probes;
};

hw_error *hw_listing_add_probes(struct hw_listing *listing);
void hw_listing_free(struct hw_listing *listing);

hw_error *hw_listing_write_text(const struct hw_listing *listing, struct hw_buf *text);
hw_error *hw_listing_write_dot(const struct hw_listing *listing, struct hw_buf *dot);

// The pieces that text, DOT and the web page share. `id` is a block.

// How often a block ran, or its samples.
uint64_t hw_listing_count(const struct hw_listing *listing, uint32_t block);

// Appends the likes of "block 3 at +0x1c, entry: count 12", without a newline.
void hw_listing_put_heading(const struct hw_listing *listing, uint32_t id, struct hw_buf *text);

// Appends a line for each instruction of a block, and comment lines, which start with ';', for its
// probes and recorded calls. All of it is printable.
void hw_listing_put_code(const struct hw_listing *listing, uint32_t id, struct hw_buf *text);
