#include "rewrite/x86.h"

#include <Zydis/Zydis.h>

enum { SPLIT_STACK_LIMIT = 0x70 };

static enum hw_op_kind direct_kind(const ZydisDecodedInstruction *insn)
{
    bool is_plain = insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
    if (insn->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE && !insn->raw.rex.W)
        return HW_OP_ANCHORED; // Intel and AMD disagree on what it means
    if ((insn->opcode & 0xf0) == (is_plain ? 0x70 : 0x80))
        return HW_OP_BRANCH;
    if (insn->mnemonic == ZYDIS_MNEMONIC_CALL)
        return HW_OP_CALL;
    return insn->mnemonic == ZYDIS_MNEMONIC_JMP ? HW_OP_JUMP : HW_OP_ANCHORED;
}

static enum hw_op_kind other_kind(const ZydisDecodedInstruction *insn)
{
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_NOP: // the other encodings are reserved for hints
        return insn->opcode == 0x90 || insn->opcode == 0x1f ? HW_OP_NOP : HW_OP_PLAIN;
    case ZYDIS_MNEMONIC_CALL:
        return insn->raw.modrm.reg == 2 ? HW_OP_INDIRECT_CALL : HW_OP_ANCHORED;
    case ZYDIS_MNEMONIC_JMP:
        return insn->raw.modrm.reg == 4 ? HW_OP_INDIRECT_JUMP : HW_OP_ANCHORED;
    case ZYDIS_MNEMONIC_RET:
        return HW_OP_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL: // thread cancellation and seccomp filters look at its address
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
        return HW_OP_ANCHORED;
    case ZYDIS_MNEMONIC_CMP: // -fsplit-stack: __morestack resumes one byte past its return address
        return insn->raw.prefix_count && insn->raw.prefixes[0].value == 0x64 &&
                       insn->raw.disp.value == SPLIT_STACK_LIMIT
                   ? HW_OP_ANCHORED
                   : HW_OP_PLAIN;
    default:
        return HW_OP_PLAIN;
    }
}

static struct hw_op op_from(const ZydisDecodedInstruction *insn, uint32_t offset)
{
    struct hw_op op = {.offset = offset, .copy = HW_NONE, .size = insn->length};
    if (insn->raw.imm[0].is_relative) {
        op.kind = direct_kind(insn);
        op.distance = (int32_t)insn->raw.imm[0].value.s;
        op.condition = insn->opcode & 0xf;
        return op;
    }
    op.kind = other_kind(insn);
    if (op.kind != HW_OP_NOP && insn->attributes & ZYDIS_ATTRIB_HAS_MODRM &&
        insn->raw.modrm.mod == 0 && insn->raw.modrm.rm == 5 && insn->raw.disp.size == 32) {
        op.field = insn->raw.disp.offset;
        op.distance = (int32_t)insn->raw.disp.value;
    }
    return op;
}

hw_error *hw_ops_decode(struct hw_code code, hw_op_vec *ops)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
    ZydisDecodedInstruction insn;
    ops->count = 0;
    for (uint32_t at = 0; at < code.size; at += insn.length) {
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code.bytes + at,
                                                      code.size - at, &insn))) {
            ops->count = 0;
            break;
        }
        HW_TRY(hw_vec_push(ops, op_from(&insn, at)));
    }
    return NULL;
}

uint64_t hw_stub_slot(struct hw_code code)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa}, bnd = 0xf2;
    if (code.size < sizeof endbr64 + sizeof bnd + HW_LONG_SIZE)
        return 0;
    size_t at = memcmp(code.bytes, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += code.bytes[at] == bnd;
    if (code.bytes[at] != 0xff || code.bytes[at + 1] != 0x25)
        return 0;
    return code.address + at + HW_LONG_SIZE + (uint64_t)(int32_t)hw_load32(code.bytes + at + 2);
}

void hw_put_transfer(uint8_t *at, uint64_t address, enum hw_op_kind kind, uint8_t condition,
                     uint8_t size, uint64_t target)
{
    uint32_t distance = (uint32_t)(target - address - size);
    if (size == HW_SHORT_SIZE) {
        at[0] = kind == HW_OP_JUMP ? 0xeb : 0x70 | condition;
        at[1] = (uint8_t)distance;
        return;
    }
    if (size == HW_NEAR_SIZE) {
        at[0] = kind == HW_OP_JUMP ? 0xe9 : 0xe8;
    } else {
        at[0] = kind == HW_OP_BRANCH ? 0x0f : 0xff;
        at[1] = kind == HW_OP_BRANCH ? 0x80 | condition : kind == HW_OP_INDIRECT_CALL ? 0x15 : 0x25;
    }
    memcpy(at + size - sizeof distance, &distance, sizeof distance);
}
