// What shared code needs to know about a CPU, as one table for each.
#pragma once

#include "base/bits.h"
#include "base/buf.h"
#include "base/vec.h"

// How an instruction passes control on. Those from HW_FLOW_BRANCH on end a block.
enum hw_flow {
    HW_FLOW_NEXT,
    HW_FLOW_NOP,
    HW_FLOW_CALL,
    HW_FLOW_INDIRECT_CALL,
    HW_FLOW_BRANCH, // conditional
    HW_FLOW_JUMP,
    HW_FLOW_INDIRECT_JUMP,
    HW_FLOW_RETURN,
    HW_FLOW_TRAP,
};

enum hw_insn_flags {
    HW_INSN_REFERS = 1 << 0, // an operand is the PC-relative address in `target`
    HW_INSN_POPS = 1 << 1,   // part of an epilogue, so an indirect jump after it is a tail call
    HW_INSN_COUNTS = 1 << 2, // loop, jrcxz and their kin, which have no inverse and no long form
    HW_INSN_HALTS = 1 << 3,  // the trap is x86's hlt
};

// Instructions are cut as LLVM cuts them: on x86-64 a leading lock prefix is one of its own.
struct hw_insn {
    uint64_t target; // of a direct call, branch or jump; or see HW_INSN_REFERS
    uint8_t size;
    uint8_t flow;  // enum hw_flow
    uint8_t flags; // enum hw_insn_flags
};

// Machine code and the address at which it runs.
struct hw_code {
    const uint8_t *bytes;
    uint64_t address;
    size_t size;
};

// A table from which an indirect jump takes its target: `base + (entry << shift)`.
struct hw_table_access {
    uint64_t address;   // 0 if it was put in a register out of sight
    uint64_t base;      // 0 if the entries are addresses, or if `address` is
    uint32_t registers; // without an address: a bit for each register that may have held it first
    uint32_t limit;     // the most entries that a bounds check allows, or UINT32_MAX
    uint8_t entry_size; // 0 if no table was found; only entries of 8 bytes are addresses
    uint8_t shift;
    bool is_signed;
};

static inline uint64_t hw_table_target(const struct hw_table_access *table, const uint8_t *entries,
                                       size_t index)
{
    uint64_t entry = 0, sign = (uint64_t)table->is_signed << (8 * table->entry_size - 1);
    memcpy(&entry, entries + index * table->entry_size, table->entry_size);
    return table->base + (((entry ^ sign) - sign) << table->shift);
}

struct hw_plt_entry {
    size_t size;
    uint64_t slot; // in the GOT, which it jumps through; or 0
    bool is_bare;  // it does nothing else, so a call may go through the slot instead
};

// A set of addresses, one bit for each, from `start` on.
struct hw_address_set {
    uint64_t start, size;
    uint64_t *bits;
};

static inline bool hw_address_set_has(const struct hw_address_set *set, uint64_t address)
{
    return address - set->start < set->size && hw_bit(set->bits, address - set->start);
}

// Ignores an address that the set has no room for.
static inline void hw_address_set_add(const struct hw_address_set *set, uint64_t address)
{
    if (address - set->start < set->size)
        hw_bit_set(set->bits, address - set->start);
}

struct hw_arch {
    const char *name;
    uint16_t machine; // ELF's EM_ number
    uint8_t max_insn_size;
    uint8_t trap_byte; // what linkers fill the gaps in code with
    uint32_t reloc_relative, reloc_irelative;
    bool has_islands;      // $d and $x symbols mark data among the code
    bool splits_addresses; // code adds to a page, so even PIEs have absolute relocations
    bool finds_operands;   // find_branches() also finds PC-relative operands

    // Decodes the instruction at `address`, whose bytes are the first of `size`.
    bool (*decode)(const uint8_t *bytes, size_t size, uint64_t address, struct hw_insn *insn);

    // Whether a link-time relocation of this type makes a label where symbol plus addend is code.
    bool (*reloc_makes_label)(uint32_t type);

    // Traces the indirect jump at `offset` back to its table. `starts` has a bit for each
    // instruction.
    struct hw_table_access (*trace_jump)(struct hw_code code, const uint64_t *starts,
                                         uint32_t offset);

    // The bit of the register that the instruction at `offset` sets to its PC-relative operand's
    // address, or 0. NULL if trace_jump() always finds the address.
    uint32_t (*address_register)(struct hw_code code, uint32_t offset);

    // Lists the addresses that code may be putting together. NULL if each has one instruction.
    hw_error *(*find_addresses)(struct hw_code code, hw_u64_vec *addresses);

    // Reads the entry at `offset` in a PLT section.
    struct hw_plt_entry (*read_plt_entry)(const char *section, struct hw_code plt, size_t offset);

    // Searches undecoded code, which has none of `targets`, for the addresses whose bytes read as a
    // direct call, branch or jump to one, whether or not they are an instruction.
    hw_error *(*find_branches)(struct hw_code code, const struct hw_address_set *targets,
                               hw_u64_vec *sources);

    // Appends the assembly text of the one instruction that `code` is, with absolute addresses.
    void (*format)(struct hw_code code, struct hw_buf *text);

    const struct hw_llvm *llvm; // see arch/llvm.h
};

extern const struct hw_arch hw_arch_x86_64, hw_arch_aarch64;

static inline bool hw_flow_is_direct(enum hw_flow flow)
{
    return flow == HW_FLOW_CALL || flow == HW_FLOW_BRANCH || flow == HW_FLOW_JUMP;
}

static inline bool hw_flow_ends_block(enum hw_flow flow)
{
    return flow >= HW_FLOW_BRANCH;
}
