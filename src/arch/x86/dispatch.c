// The code that compilers put before a jump through a table:
//
//     jmp *table(,%i,8)        mov table(,%i,8), %r        lea table(%rip), %b
//                              jmp *%r                     movslq (%b,%i,4), %x
//                                                          add %b, %x
//                                                          jmp *%x
//
// Like BOLT, this looks back in address order, across the ends of blocks. So the result is a good
// guess and no proof.
#include "arch/x86/x86.h"

#include <Zydis/Zydis.h>

// Bounds the work in a function that is nothing but indirect jumps.
enum { MAX_LOOK_BACK = 10000 };

// One instruction, from which the search moves backwards.
struct finger {
    struct hw_code code;
    const uint64_t *starts;
    ZydisDecoder decoder;
    uint32_t offset;
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static const struct hw_dispatch unknown = {HW_DISPATCH_UNKNOWN};

static bool move_to(struct finger *at, uint32_t offset)
{
    at->offset = offset;
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&at->decoder, at->code.bytes + offset,
                                               at->code.size - offset, &at->insn, at->operands));
}

static bool writes(const struct finger *at, ZydisRegister wanted)
{
    HW_EACH_OF (operand, at->operands, at->insn.operand_count)
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
                wanted)
            return true;
    return false;
}

static bool move_to_writer(struct finger *at, ZydisRegister one, ZydisRegister other)
{
    for (int steps = 0; steps < MAX_LOOK_BACK; steps++) {
        size_t previous = hw_bit_previous(at->starts, at->offset);
        if (previous == SIZE_MAX)
            break;
        if (move_to(at, (uint32_t)previous) && (writes(at, one) || writes(at, other)))
            return true;
    }
    return false;
}

static bool is(const struct finger *at, ZydisMnemonic mnemonic, ZydisOperandType source)
{
    return at->insn.mnemonic == mnemonic && at->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           at->operands[1].type == source;
}

// The fixed part of a memory operand's address, or 0 if it has none.
static uint64_t fixed_address(const struct finger *at, const ZydisDecodedOperand *memory)
{
    const ZyanU64 segment_or_notrack = ZYDIS_ATTRIB_HAS_SEGMENT | ZYDIS_ATTRIB_HAS_NOTRACK;
    if (at->insn.attributes & segment_or_notrack)
        return 0;
    uint64_t displacement = (uint64_t)memory->mem.disp.value;
    if (memory->mem.base == ZYDIS_REGISTER_RIP)
        return at->code.address + at->offset + at->insn.length + displacement;
    return memory->mem.base == ZYDIS_REGISTER_NONE ? displacement : 0;
}

static struct hw_dispatch match_absolute(const struct finger *at, const ZydisDecodedOperand *memory)
{
    uint64_t table = fixed_address(at, memory);
    if (!table || memory->mem.scale != 8)
        return unknown;
    return (struct hw_dispatch){HW_DISPATCH_ABSOLUTE, table, at->offset};
}

// `at` is on the add.
static struct hw_dispatch match_relative(struct finger *at)
{
    ZydisRegister left = at->operands[0].reg.value, right = at->operands[1].reg.value;
    if (left == right || !move_to_writer(at, left, right) ||
        !is(at, ZYDIS_MNEMONIC_MOVSXD, ZYDIS_OPERAND_TYPE_MEMORY))
        return unknown;
    const ZydisDecodedOperandMem *entry = &at->operands[1].mem;
    ZydisRegister base = at->operands[0].reg.value == left ? right : left;
    if (entry->base != base || entry->scale != 4 || entry->disp.value != 0)
        return unknown;
    if (!move_to_writer(at, base, base) || !is(at, ZYDIS_MNEMONIC_LEA, ZYDIS_OPERAND_TYPE_MEMORY) ||
        at->operands[0].reg.value != base || at->operands[1].mem.base != ZYDIS_REGISTER_RIP)
        return unknown;
    return (struct hw_dispatch){HW_DISPATCH_RELATIVE, fixed_address(at, &at->operands[1]),
                                at->offset};
}

struct hw_dispatch hw_x86_find_dispatch(struct hw_code code, const uint64_t *starts,
                                        uint32_t offset)
{
    struct finger at = {.code = code, .starts = starts};
    ZydisDecoderInit(&at.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!move_to(&at, offset))
        return unknown;
    const ZydisDecodedOperand *target = &at.operands[0];
    if (target->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        uint64_t slot = fixed_address(&at, target);
        if (slot && target->mem.index == ZYDIS_REGISTER_NONE)
            return (struct hw_dispatch){HW_DISPATCH_SLOT, slot, offset};
        return match_absolute(&at, target);
    }
    if (!move_to_writer(&at, target->reg.value, target->reg.value))
        return unknown;
    if (is(&at, ZYDIS_MNEMONIC_MOV, ZYDIS_OPERAND_TYPE_MEMORY))
        return match_absolute(&at, &at.operands[1]);
    if (is(&at, ZYDIS_MNEMONIC_ADD, ZYDIS_OPERAND_TYPE_REGISTER) && at.insn.operand_width == 64)
        return match_relative(&at);
    return unknown;
}
