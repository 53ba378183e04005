// The one map between the addresses of the input and those of the new code. Symbols, unwind tables,
// the translation table and debug information are all derived from it.
#pragma once

#include "layout/layout.h"

// One instruction of a copy.
struct hw_copied_insn {
    uint32_t offset;
    uint32_t origin; // the offset in the original at which the machine is in the same state
    // In an inlined call, whose offset is then the origin: the address in the input of the callee's
    // instruction. The stack lacks the return address, and is the caller's as it was. Else 0.
    uint32_t inlined;
    uint8_t size;
    uint8_t role;  // enum hw_role
    uint8_t depth; // by how many bytes added code has lowered the stack pointer before it
};

enum hw_role {
    HW_ROLE_PLAIN,    // it does what the instruction at its origin does
    HW_ROLE_TRANSFER, // the same, and that is a call, branch, jump or return
    HW_ROLE_JUMP,     // a jump that the input does not have
    HW_ROLE_GUARD,    // it compares the target of the indirect call at its origin with a function
    HW_ROLE_GUARDED,  // after that: the branch to the indirect call, and the direct call
    HW_ROLE_RESUME,   // a call that leaves inlined code, and runs the rest of the callee
    HW_ROLE_ADDED,    // anything else that the input does not have, such as padding
};

enum hw_part {
    HW_PART_FIRST, // it starts a block of the CFG
    HW_PART_MORE,  // what a pass has put into the block, and what follows that
    HW_PART_RARE,  // the same, out of the way: at the end of the copy, but for some stubs
};

// A block of the function's CFG in its copy, or a part of one. A block may be there more than once.
struct hw_copied_block {
    uint32_t offset;
    uint32_t block;
    uint32_t input; // the address of the code that it does the work of
    uint8_t part;   // enum hw_part
};

// Going to `origin` in the original and going to `offset` in the copy come to the same.
struct hw_way_in {
    uint32_t origin, offset;
};

// The copy of a function's hot blocks.
struct hw_copy {
    uint32_t func;
    struct hw_code original;
    uint64_t address;
    uint32_t size;
    bool takes_address; // pointers to the function now lead here

    HW_VEC(struct hw_copied_insn) insns;   // by offset, without gaps
    HW_VEC(struct hw_copied_block) blocks; // by offset
    HW_VEC(struct hw_way_in) ways_in;      // by origin
    hw_u32_vec detours;  // the offsets of the original's instructions that became jumps to the copy
    uint8_t detour_lead; // the bytes of each that come before the transfer itself
    // If there is an entry patch, these bytes of the original are one jump to the copy, and then
    // traps.
    uint8_t patch_offset, patch_size;
};

// A small program that comes along with the copies, and lies after them.
struct hw_guest {
    const struct hw_binary *binary; // NULL if there is none
    uint64_t bias;                  // what is added to its addresses
};

// A zeroed map is empty.
struct hw_address_map {
    const struct hw_binary *binary;
    HW_VEC(struct hw_copy) copies; // by address
    hw_u32_vec copy_of;            // by function: an index of `copies`, or HW_NONE
    struct hw_guest guest;
    uint32_t tables_offset; // in the new code, of the copies' own jump tables; 0 if there are none
};

void hw_address_map_free(struct hw_address_map *map);

// Each of these gives NULL if there is none.

// The copy of the function that holds an address of the input.
const struct hw_copy *hw_copy_of(const struct hw_address_map *map, uint64_t input_address);
// The copy that holds an address of the output.
const struct hw_copy *hw_copy_at(const struct hw_address_map *map, uint64_t output_address);
// The instruction that holds an offset of the copy.
const struct hw_copied_insn *hw_copied_insn_at(const struct hw_copy *copy, uint64_t offset);
// The FDE of the original.
const struct hw_fde *hw_original_fde(const struct hw_address_map *map, const struct hw_copy *copy);

// The offset of the detour that has replaced the original's instruction at `offset`, or HW_NONE.
uint32_t hw_detour_at(const struct hw_copy *copy, uint64_t offset);

// The address of the instruction of the input that `insn` stands for.
static inline uint64_t hw_copied_input(const struct hw_copy *copy,
                                       const struct hw_copied_insn *insn)
{
    return insn->inlined ?: copy->original.address + insn->origin;
}

// The place in a copy that is equivalent to an address of the input, or else that address.
uint64_t hw_map_forward(const struct hw_address_map *map, uint64_t input_address);
// The same within one copy, which may be NULL.
uint64_t hw_copy_forward(const struct hw_copy *copy, uint64_t input_address);
