// The only code in which BOLT recognises a jump through a table:
//
//     jmp *table(,%i,8)        mov table(,%i,8), %r        lea table(%rip), %b
//                              jmp *%r                     movslq (%b,%i,4), %x
//                                                          add %b, %x
//                                                          jmp *%x
//
// BOLT looks back in address order, across the ends of blocks. Its block numbers and hashes depend
// on what it finds, right or wrong, so the true CFG's search cannot stand in for this.
#include "arch/x86/cursor.h"
#include "bolt/cpu.h"

// Bounds the work in a function that is nothing but indirect jumps.
enum { MAX_LOOK_BACK = 10000 };

static const struct hw_dispatch unknown = {HW_DISPATCH_UNKNOWN};

static bool move_to_writer(struct hw_x86_cursor *at, ZydisRegister one, ZydisRegister other)
{
    uint32_t wanted = hw_register_bit(one) | hw_register_bit(other);
    for (int steps = 0; steps < MAX_LOOK_BACK && hw_x86_move_back(at); steps++)
        if (hw_x86_written(at) & wanted)
            return true;
    return false;
}

static bool is(const struct hw_x86_cursor *at, ZydisMnemonic mnemonic, ZydisOperandType source)
{
    return at->decoded.insn.mnemonic == mnemonic &&
           at->decoded.operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           at->decoded.operands[1].type == source;
}

// The fixed part of a memory operand's address, or 0 if it has none.
static uint64_t fixed_address(const struct hw_x86_cursor *at, const ZydisDecodedOperand *memory)
{
    const ZyanU64 segment_or_notrack = ZYDIS_ATTRIB_HAS_SEGMENT | ZYDIS_ATTRIB_HAS_NOTRACK;
    bool is_fixed =
        memory->mem.base == ZYDIS_REGISTER_RIP || memory->mem.base == ZYDIS_REGISTER_NONE;
    return is_fixed && !(at->decoded.insn.attributes & segment_or_notrack)
               ? hw_x86_displacement(at, memory)
               : 0;
}

static struct hw_dispatch match_absolute(const struct hw_x86_cursor *at,
                                         const ZydisDecodedOperand *memory)
{
    uint64_t table = fixed_address(at, memory);
    if (!table || memory->mem.scale != 8)
        return unknown;
    return (struct hw_dispatch){HW_DISPATCH_ABSOLUTE, table, at->offset};
}

// `at` is on the add.
static struct hw_dispatch match_relative(struct hw_x86_cursor *at)
{
    ZydisRegister left = at->decoded.operands[0].reg.value,
                  right = at->decoded.operands[1].reg.value;
    if (left == right || !move_to_writer(at, left, right) ||
        !is(at, ZYDIS_MNEMONIC_MOVSXD, ZYDIS_OPERAND_TYPE_MEMORY))
        return unknown;
    const ZydisDecodedOperandMem *entry = &at->decoded.operands[1].mem;
    ZydisRegister base = at->decoded.operands[0].reg.value == left ? right : left;
    if (entry->base != base || entry->scale != 4 || entry->disp.value != 0)
        return unknown;
    if (!move_to_writer(at, base, base) || !is(at, ZYDIS_MNEMONIC_LEA, ZYDIS_OPERAND_TYPE_MEMORY) ||
        at->decoded.operands[0].reg.value != base ||
        at->decoded.operands[1].mem.base != ZYDIS_REGISTER_RIP)
        return unknown;
    return (struct hw_dispatch){HW_DISPATCH_RELATIVE, fixed_address(at, &at->decoded.operands[1]),
                                at->offset};
}

struct hw_dispatch hw_x86_find_dispatch(struct hw_code code, const uint64_t *starts,
                                        uint32_t offset)
{
    struct hw_x86_cursor at = {.code = code, .starts = starts};
    hw_x86_move_to(&at, offset);
    if (at.decoded.insn.operand_count == 0)
        return unknown;
    const ZydisDecodedOperand *target = &at.decoded.operands[0];
    if (target->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        uint64_t slot = fixed_address(&at, target);
        if (slot && target->mem.index == ZYDIS_REGISTER_NONE)
            return (struct hw_dispatch){HW_DISPATCH_SLOT, slot, offset};
        return match_absolute(&at, target);
    }
    if (!move_to_writer(&at, target->reg.value, target->reg.value))
        return unknown;
    if (is(&at, ZYDIS_MNEMONIC_MOV, ZYDIS_OPERAND_TYPE_MEMORY))
        return match_absolute(&at, &at.decoded.operands[1]);
    if (is(&at, ZYDIS_MNEMONIC_ADD, ZYDIS_OPERAND_TYPE_REGISTER) &&
        at.decoded.insn.operand_width == 64)
        return match_relative(&at);
    return unknown;
}
