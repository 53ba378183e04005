// BOLT counts pushes, pops and ModRM memory operands. String instructions have none of those.
#include "arch/x86/x86.h"

#include <Zydis/Zydis.h>

static void count_operand(const ZydisDecoder *decoder, const ZydisDecoderContext *context,
                          const ZydisDecodedInstruction *insn, bool *loads, bool *stores)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT_VISIBLE];
    uint8_t count = insn->operand_count_visible;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeOperands(decoder, context, insn, operands, count)))
        return;
    HW_EACH_OF (operand, operands, count)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            *loads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
            *stores |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
        }
}

static void count_insn(const ZydisDecoder *decoder, const ZydisDecoderContext *context,
                       const ZydisDecodedInstruction *insn, struct hw_accesses *accesses)
{
    ZydisInstructionCategory category = insn->meta.category;
    bool is_prefetch = category == ZYDIS_CATEGORY_PREFETCH; // LLVM has it do both
    bool loads = category == ZYDIS_CATEGORY_POP || is_prefetch;
    bool stores = category == ZYDIS_CATEGORY_PUSH || is_prefetch;
    if (insn->attributes & ZYDIS_ATTRIB_HAS_MODRM && insn->raw.modrm.mod != 3 &&
        insn->mnemonic != ZYDIS_MNEMONIC_LEA && insn->mnemonic != ZYDIS_MNEMONIC_NOP)
        count_operand(decoder, context, insn, &loads, &stores);
    accesses->loads += loads;
    accesses->stores += stores;
}

// Counts the commonest instructions by their opcode, which is much quicker than asking Zydis.
// Returns the size of the instruction, or 0 if it is none of those.
static size_t count_common(const uint8_t *bytes, size_t size, struct hw_accesses *accesses)
{
    struct hw_insn insn;
    if (!hw_arch_x86_64.decode(bytes, size, 0, &insn))
        return 0;
    const uint8_t *opcode = bytes + (insn.size > 1 && (bytes[0] & 0xf0) == 0x40),
                  *end = bytes + insn.size;
    bool has_memory = opcode + 1 < end && opcode[1] < 0xc0; // if that is a ModRM byte
    switch (*opcode) {
    case 0x50 ... 0x57: // push
        accesses->stores++;
        return insn.size;
    case 0x58 ... 0x5f: // pop
        accesses->loads++;
        return insn.size;
    case 0x88 ... 0x89: // mov
        accesses->stores += has_memory;
        return insn.size;
    case 0x38 ... 0x3b: // cmp
    case 0x84 ... 0x85: // test
    case 0x8a ... 0x8b: // mov
        accesses->loads += has_memory;
        return insn.size;
    case 0x00 ... 0x03: // arithmetic
    case 0x28 ... 0x2b:
    case 0x30 ... 0x33:
    case 0x80 ... 0x81:
    case 0x83:
    case 0xc0 ... 0xc1:
        return has_memory ? 0 : insn.size;
    case 0x8d: // lea
        return has_memory ? insn.size : 0;
    case 0xb0 ... 0xbf: // mov of a constant
    case 0xc3:          // ret
        return insn.size;
    default:
        return hw_flow_is_direct(insn.flow) ? insn.size : 0;
    }
}

struct hw_accesses hw_x86_count_accesses(const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct hw_accesses accesses = {0};
    ZydisDecoderContext context;
    ZydisDecodedInstruction insn;
    for (size_t offset = 0, length; offset < size; offset += length) {
        length = count_common(bytes + offset, size - offset, &accesses);
        if (length)
            continue;
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, bytes + offset,
                                                        size - offset, &insn)))
            break; // a block may end with a lock prefix
        count_insn(&decoder, &context, &insn, &accesses);
        length = insn.length;
    }
    return accesses;
}
