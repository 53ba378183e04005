// The steps of hw_analyze(), in their order, and what they share. Only this folder includes this.
#pragma once

#include "elf/file.h"
#include "rewrite/analyze/analysis.h"

struct hw_analyzer {
    struct hw_analysis *analysis;
    const struct hw_binary *binary;
    const struct hw_backend *backend;
    const struct hw_env *env;
    struct hw_op_decoder *decoders; // by worker
    uint64_t image_end;
    uint64_t code_start, code_end;    // around all code
    struct hw_address_set referenced; // whatever code or pointers may refer to
    bool has_distant_refs; // code adds 64-bit distances to a base, and those cannot be followed
};

hw_error *hw_decode_bodies(struct hw_analyzer *analyzer, const struct hw_layout *layout);
hw_error *hw_find_data_refs(struct hw_analyzer *analyzer);
hw_error *hw_find_code_refs(struct hw_analyzer *analyzer);
hw_error *hw_search_code(struct hw_analyzer *analyzer);
hw_error *hw_find_labels(struct hw_analyzer *analyzer);
hw_error *hw_freeze_inspected_code(struct hw_analyzer *analyzer);
hw_error *hw_pin_addresses(struct hw_analyzer *analyzer);
hw_error *hw_check_ways_in(struct hw_analyzer *analyzer);

// A step of hw_decode_bodies(), for one function of the layout. It sets `skip` and `hot_blocks`.
hw_error *hw_check_movable(const struct hw_analyzer *analyzer, struct hw_body *body);

static inline bool hw_is_code_address(const struct hw_analyzer *analyzer, uint64_t address)
{
    return address - analyzer->code_start < analyzer->code_end - analyzer->code_start;
}

// The same with the end of all code, which a program may take for a bound.
static inline bool hw_is_code_or_end(const struct hw_analyzer *analyzer, uint64_t address)
{
    return address - analyzer->code_start <= analyzer->code_end - analyzer->code_start;
}

static inline void hw_mark_referenced(struct hw_analyzer *analyzer, uint64_t address)
{
    if (address < analyzer->referenced.size)
        hw_bit_set(analyzer->referenced.bits, address);
}

// Whether a section has the program's own data or code. Unwind tables point at every function, and
// do not mean its identity.
bool hw_is_program_data(const struct hw_section *section);

// Leaves the function that holds `address` as it is, if there is one.
void hw_freeze_at(struct hw_analyzer *analyzer, uint64_t address, enum hw_skip reason);

// Keeps pointers as they are to the function that starts at `address`, if one does.
void hw_pin_address(struct hw_analyzer *analyzer, uint64_t address);

// The reference at `site`, or NULL. They are in order from hw_find_code_refs() on.
struct hw_ref *hw_ref_at(const struct hw_analysis *analysis, uint64_t site);
