// The steps of hw_analyze(), in their order, and what they share. Only this folder includes this.
#pragma once

#include "elf/file.h"
#include "rewrite/analyze/analysis.h"

// What gives code an address: a variable, a slot of the GOT, or a function that returns it.
struct hw_holder {
    uint64_t address, value;
    bool is_guess;
};
typedef HW_VEC(struct hw_holder) hw_holder_vec;

// An instruction that names what may be a holder.
struct hw_mention {
    uint32_t site, target;
};
typedef HW_VEC(struct hw_mention) hw_mention_vec;

// Those of a run of functions.
struct hw_mentions {
    hw_mention_vec values;    // it loads a word, or calls a function
    hw_mention_vec addresses; // it takes an address of data
};

struct hw_analyzer {
    struct hw_analysis *analysis;
    const struct hw_binary *binary;
    const struct hw_backend *backend;
    const struct hw_env *env;
    struct hw_op_decoder *decoders; // by worker
    struct hw_follower follower;
    hw_holder_vec holders;           // that code fills with addresses of code; by address
    struct hw_address_set is_holder; // those, and the words that hold one from the start
    hw_holder_vec data_slots;        // of the GOT, with addresses of data; by address
    const struct hw_section *got;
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

// Steps of hw_find_code_refs(). The first comes when all holders are known. The
// second may run on any thread, and lists what code does with the addresses that it gets from them.
hw_error *hw_index_holders(struct hw_analyzer *analyzer);
hw_error *hw_follow_holders(const struct hw_analyzer *analyzer, const struct hw_mentions *mentions,
                            hw_ref_vec *refs);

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
