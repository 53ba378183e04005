// The steps of hw_analyze(), in their order, and what they share. Only this folder includes this.
#pragma once

#include "base/map.h"
#include "elf/file.h"
#include "rewrite/analyze/analysis.h"

// How to get from a holder to an address of code.
union hw_route {
    struct {
        enum hw_root {
            HW_ROOT_VARIABLE,
            HW_ROOT_RESULT,   // a register, after a call of the function
            HW_ROOT_ARGUMENT, // the same, as it was before
        } root : 2;
        unsigned reg : 6;
        uint8_t length;
        int16_t offsets[3]; // of the fields to load, one after the other
    };
    uint64_t key;
};

// What gives code an address that other code has put there: a variable, or a function.
struct hw_holder {
    uint32_t address;
    uint32_t base; // of a variable: the address that it was reached from
    union hw_route route;
    uint32_t value;
    bool is_guess, is_followed;
};
typedef HW_VEC(struct hw_holder) hw_holder_vec;

static inline bool hw_is_same_holder(const struct hw_holder *a, const struct hw_holder *b)
{
    return a->address == b->address && a->route.key == b->route.key && a->value == b->value;
}

// One of the GOT that leads to data of the file, or from the PLT to one of its functions.
struct hw_slot {
    uint64_t address, value;
};
typedef HW_VEC(struct hw_slot) hw_slot_vec;

// An instruction that names an address.
struct hw_mention {
    uint32_t site, target;
};
typedef HW_VEC(struct hw_mention) hw_mention_vec;

// What a run of functions does with addresses.
struct hw_findings {
    hw_mention_vec values;    // it loads a word, or calls a function
    hw_mention_vec addresses; // it takes an address of data
    hw_ref_vec refs;
    hw_holder_vec holders;
    struct hw_met {
        struct hw_mention mention;
        uint8_t uses;
    } last_met; // addresses are often stored in pairs, and one walk does for both
};

// Walks meet the same instructions again and again, so each thread keeps recent descriptions.
enum { HW_RECENT_STEPS_BITS = 12 };
struct hw_recent_steps {
    struct hw_known_steps {
        uint64_t address; // the only one that it holds for; 0 if it holds for all
        uint8_t bytes[16];
        struct hw_steps steps;
    } at[1 << HW_RECENT_STEPS_BITS];
} HW_OWN_CACHE_LINES;

struct hw_analyzer {
    struct hw_analysis *analysis;
    const struct hw_binary *binary;
    const struct hw_backend *backend;
    const struct hw_env *env;
    struct hw_op_decoder *decoders;  // by worker
    struct hw_recent_steps *recent;  // likewise
    hw_holder_vec holders;           // by address
    struct hw_address_set is_holder; // those, and the words that hold code from the start
    hw_slot_vec slots;               // by address
    hw_u64_vec accessor_slots;       // ascending: those for hw_accesses_its_arguments()
    uint64_t dlsym_slot;             // 0 if there is none
    struct hw_map exports; // if there is: from the hash of a function's name to its address
    const struct hw_section *got;
    uint64_t image_end;
    uint64_t code_start, code_end;    // around all code
    struct hw_address_set referenced; // whatever code or pointers may refer to
    bool has_distant_refs; // code adds 64-bit distances to a base, and those cannot be followed
};

void hw_find_near_start(struct hw_analyzer *analyzer, const struct hw_layout *layout);
hw_error *hw_decode_bodies(struct hw_analyzer *analyzer, const struct hw_layout *layout);
hw_error *hw_find_data_refs(struct hw_analyzer *analyzer);
hw_error *hw_find_code_refs(struct hw_analyzer *analyzer);
hw_error *hw_search_code(struct hw_analyzer *analyzer);
hw_error *hw_find_labels(struct hw_analyzer *analyzer);
hw_error *hw_freeze_inspected_code(struct hw_analyzer *analyzer);
hw_error *hw_pin_addresses(struct hw_analyzer *analyzer);
hw_error *hw_find_far_detours(struct hw_analyzer *analyzer);
hw_error *hw_check_ways_in(struct hw_analyzer *analyzer);
hw_error *hw_check_ways_out(struct hw_analyzer *analyzer);

// The steps of hw_find_code_refs() before and after it decodes the functions.
hw_error *hw_mark_initial_holders(struct hw_analyzer *analyzer);
hw_error *hw_follow_holders(struct hw_analyzer *analyzer, struct hw_findings *chunks, size_t count);
hw_error *hw_freeze_embedded_code(struct hw_analyzer *analyzer, const struct hw_findings *chunks,
                                  size_t count);

// Finds what becomes of the addresses of code that an instruction takes, loads or gets from a call.
// If it takes one, the uses of that go to `own_uses`. May run on any thread.
hw_error *hw_follow(const struct hw_analyzer *analyzer, unsigned worker, struct hw_mention start,
                    uint8_t *own_uses, struct hw_findings *found);

// Whether a number in position-dependent code is likely to be meant as an address of code.
bool hw_is_landmark(const struct hw_analyzer *analyzer, uint64_t value);

// The slot that the PLT entry at `address` jumps through, or 0.
uint64_t hw_slot_behind(const struct hw_analyzer *analyzer, uint64_t address);

// The value of one of `slots`, or 0.
uint64_t hw_slot_value(const struct hw_analyzer *analyzer, uint64_t address);

// Whether a function is known to read or write where its first two arguments point.
bool hw_accesses_its_arguments(const char *function);

// Whether a function has a jump that may lead to any of its labels.
bool hw_jumps_indirectly(const struct hw_body *body);

// Whether an instruction starts at `address`, and nothing runs on into it.
bool hw_follows_jump(const struct hw_body *body, uint64_t address);

// The last three letters of a string make a number as large as an address of code.
bool hw_ends_text(const struct hw_binary *binary, uint64_t site);

// A step of hw_decode_bodies(), for one function of the layout. It sets `skip` and `hot_blocks`.
hw_error *hw_check_movable(const struct hw_analyzer *analyzer, struct hw_body *body);

// Whether a block has to run where it is.
bool hw_is_anchored(const struct hw_body *body, const struct hw_block *block);

static inline bool hw_is_code_address(const struct hw_analyzer *analyzer, uint64_t address)
{
    return address - analyzer->code_start < analyzer->code_end - analyzer->code_start;
}

// The same with the end of all code, which a program may take for a bound.
static inline bool hw_is_code_or_end(const struct hw_analyzer *analyzer, uint64_t address)
{
    return address - analyzer->code_start <= analyzer->code_end - analyzer->code_start;
}

static inline bool hw_is_in_got(const struct hw_analyzer *analyzer, uint64_t address)
{
    return analyzer->got && address - analyzer->got->address < analyzer->got->size;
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
