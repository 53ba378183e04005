// BOLT counts pushes, pops and ModRM memory operands. String instructions have none of those.
#include "arch/x86.h"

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

struct hw_accesses hw_x86_count_accesses(const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct hw_accesses accesses = {0};
    ZydisDecoderContext context;
    ZydisDecodedInstruction insn;
    for (size_t offset = 0; offset < size; offset += insn.length) {
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, bytes + offset,
                                                        size - offset, &insn)))
            break; // a block may end with a lock prefix
        count_insn(&decoder, &context, &insn, &accesses);
    }
    return accesses;
}
