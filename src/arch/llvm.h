// Instructions as LLVM's disassembler sees them. BOLT hashes LLVM's opcode names, mnemonics and
// register numbers, so equal hashes take all three.
#pragma once

#include "arch/arch.h"
#include "arch/llvm_tables.h"
#include "base/map.h"

enum { HW_LLVM_MAX_OPERANDS = 16 };

struct hw_llvm_operand {
    int64_t value;  // an immediate, or a register's number
    uint8_t role;   // enum hw_llvm_role
    uint8_t offset; // where in the instruction a relocation of it would apply
};

struct hw_llvm_insn {
    const struct hw_llvm_opcode *opcode;
    const uint8_t *bytes;
    uint64_t address;
    uint64_t target;     // of its PC-relative operand, if it has one
    bool ignores_relocs; // BOLT does that in indirect calls and jumps
    uint8_t size;
    uint8_t operand_count;
    struct hw_llvm_operand operands[HW_LLVM_MAX_OPERANDS];
};

// What BOLT makes of an operand under a link-time relocation.
struct hw_llvm_reloc {
    enum {
        HW_LLVM_RELOC_IGNORED,
        HW_LLVM_RELOC_NAMED,       // the relocation's symbol and addend, which come to `value`
        HW_LLVM_RELOC_PC_RELATIVE, // the same, from the end of the instruction
        HW_LLVM_RELOC_RESOLVED,    // whatever lies at the address that the relocation stands for
        HW_LLVM_RELOC_GOT,         // a symbol at address 0, plus `value`
        HW_LLVM_RELOC_GOT_PAGE,    // the same, unless the linker has bypassed the GOT
        HW_LLVM_RELOC_GOT_START, // a symbol that is not hashed, plus what it takes to reach `value`
    } kind;
    uint16_t specifier; // LLVM's number for the likes of :lo12:, or 0
    uint64_t value;
};

struct hw_llvm {
    const struct hw_llvm_tables *tables;

    // Decodes the instruction at `offset`; false if the tables lack it. A jump that BOLT takes for
    // a tail call may have another name.
    bool (*decode)(struct hw_code func, size_t offset, bool is_tail_call,
                   struct hw_llvm_insn *insn);

    // Interprets a relocation of this type, or R_*_NONE, on an operand.
    struct hw_llvm_reloc (*read_reloc)(uint32_t type, const struct hw_llvm_insn *insn,
                                       const struct hw_llvm_operand *operand);

    struct hw_code nop;
};

extern const struct hw_llvm hw_llvm_x86_64, hw_llvm_aarch64;

static inline struct hw_string hw_llvm_string(const struct hw_llvm_tables *tables, uint32_t id)
{
    const uint32_t *start = &tables->string_starts[id];
    return (struct hw_string){tables->text + start[0], start[1] - start[0]};
}

// The rest is for the decoders, and inline because it runs for every instruction.

// The opcode for `key`, or NULL.
static inline const struct hw_llvm_opcode *hw_llvm_find(const struct hw_llvm_tables *tables,
                                                        uint32_t key)
{
    const uint16_t *bucket = &tables->buckets[key >> tables->bucket_shift];
    HW_EACH_OF (opcode, tables->opcodes + bucket[0], bucket[1] - bucket[0])
        if ((key & opcode->mask) == opcode->value)
            return opcode;
    return NULL;
}

// All ones or zero. A term's flags cannot be predicted, so masks take the place of branches.
static inline int64_t hw_llvm_mask_if(const struct hw_llvm_term *term, enum hw_llvm_term_flags flag)
{
    return -(int64_t)((term->flags & flag) != 0);
}

static inline int64_t hw_llvm_term_value(const struct hw_llvm_term *term, const uint64_t *words)
{
    unsigned unused = 64 - term->width;
    uint64_t top = words[term->word] << (unused - term->shift);
    int64_t field = ((int64_t)top >> unused) &
                    ((int64_t)(UINT64_MAX >> unused) | hw_llvm_mask_if(term, HW_LLVM_SIGNED));
    return field * term->weight + term->bias;
}

// Computes the operands of a form, and returns their number.
static inline uint8_t hw_llvm_read_operands(const struct hw_llvm_tables *tables,
                                            const uint16_t *form, const uint64_t *words,
                                            struct hw_llvm_operand operands[HW_LLVM_MAX_OPERANDS])
{
    uint8_t count = 0;
    int64_t sum = 0;
    HW_EACH_OF (index, form + HW_LLVM_FORM_TERMS, form[HW_LLVM_FORM_TERM_COUNT]) {
        const struct hw_llvm_term *term = &tables->terms[*index];
        sum += hw_llvm_term_value(term, words);
        int64_t looks_up = hw_llvm_mask_if(term, HW_LLVM_LOOKUP);
        int64_t goes_on = hw_llvm_mask_if(term, HW_LLVM_PARTIAL);
        int64_t value = (tables->values[sum & looks_up] & looks_up) | (sum & ~looks_up);
        operands[count] = (struct hw_llvm_operand){value, term->role};
        count += !goes_on;
        sum &= goes_on;
    }
    return count;
}
