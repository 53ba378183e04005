// Code repeats a few thousand forms of instruction with other constants, so Zydis is asked once
// about each, and its answers are kept in a trie.
#include "rewrite/x86/x86.h"

#include <Zydis/Zydis.h>

enum { FS_PREFIX = 0x64, SPLIT_STACK_LIMIT = 0x70 };

static enum hw_op_kind direct_kind(const ZydisDecodedInstruction *insn)
{
    bool is_plain = insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
    if (insn->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE && !insn->raw.rex.W)
        return HW_OP_IMMOVABLE; // Intel and AMD disagree on what it means
    if ((insn->opcode & 0xf0) == (is_plain ? 0x70 : 0x80))
        return HW_OP_BRANCH;
    if (insn->mnemonic == ZYDIS_MNEMONIC_CALL)
        return HW_OP_CALL;
    // loop, jrcxz and xbegin have no inverse, and the first two no form that reaches far.
    return insn->mnemonic == ZYDIS_MNEMONIC_JMP ? HW_OP_JUMP : HW_OP_ANCHORED;
}

static enum hw_op_kind other_kind(const ZydisDecodedInstruction *insn)
{
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_NOP: // the other encodings are reserved for hints
        return insn->opcode == 0x90 || insn->opcode == 0x1f ? HW_OP_NOP : HW_OP_PLAIN;
    case ZYDIS_MNEMONIC_CALL:
        return insn->raw.modrm.reg == 2 ? HW_OP_INDIRECT_CALL : HW_OP_IMMOVABLE;
    case ZYDIS_MNEMONIC_JMP:
        return insn->raw.modrm.reg == 4 ? HW_OP_INDIRECT_JUMP : HW_OP_IMMOVABLE;
    case ZYDIS_MNEMONIC_RET:
        return HW_OP_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL: // thread cancellation and seccomp filters look at its address
        return HW_OP_SYSCALL;
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
        return HW_OP_ANCHORED;
    case ZYDIS_MNEMONIC_STC: // linkers turn a split-stack check into this
        return HW_OP_IMMOVABLE;
    case ZYDIS_MNEMONIC_CMP: // -fsplit-stack: __morestack resumes one byte past its return address
        return insn->raw.prefix_count && insn->raw.prefixes[0].value == FS_PREFIX &&
                       insn->raw.disp.value == SPLIT_STACK_LIMIT
                   ? HW_OP_IMMOVABLE
                   : HW_OP_PLAIN;
    default:
        return HW_OP_PLAIN;
    }
}

static struct hw_op op_from(const ZydisDecodedInstruction *insn, uint32_t offset)
{
    struct hw_op op = {.offset = offset, .size = insn->length};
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
        op.kind = insn->mnemonic == ZYDIS_MNEMONIC_LEA ? HW_OP_ADDRESS : op.kind;
    }
    if (insn->raw.imm[0].size >= 32)
        op.constant = insn->raw.imm[0].offset;
    else if (insn->raw.disp.size >= 32 && !op.field && op.kind != HW_OP_NOP)
        op.constant = insn->raw.disp.offset;
    return op;
}

// An instruction but for its displacement and immediates. With a `size` of 0 it is not known yet,
// and the next byte decides in `fork`, if there is one.
union form {
    struct {
        unsigned size : 4, kind : 4, fork : 13, field : 4, condition : 4;
        unsigned distance_size : 3; // without a `field`, the distance comes last
    };
    uint32_t bits;
};

struct hw_op_memo {
    union form by_byte[256];
};

// The fork 0 stays empty, so a search can go on past its end.
enum { ROOT = 1, MAX_FORKS = 1 << 13, USUAL_HEAD = 3, PADDING = 32 };

// The next instruction is anybody's guess, so here and in op_of() no branch depends on a usual one.
static inline union form recall(const struct hw_op_memo *memo, const uint8_t *bytes)
{
    union form step = {.fork = ROOT}, form = {.bits = 0};
#pragma GCC unroll 3
    for (size_t at = 0; at < USUAL_HEAD; at++)
        form.bits |= (step = memo[step.fork].by_byte[bytes[at]]).bits;
    for (size_t at = USUAL_HEAD; step.fork; at++)
        form = step = memo[step.fork].by_byte[bytes[at]];
    return form;
}

static inline struct hw_op op_of(union form form, const uint8_t *bytes, uint32_t offset)
{
    unsigned at = form.field + ((form.size - form.distance_size) & -(form.field == 0));
    unsigned unused = 63 - 8u * form.distance_size;
    int64_t distance = (int64_t)(hw_load64(bytes + at) << 1 << unused) >> 1 >> unused;
    return (struct hw_op){offset,    (int32_t)distance, form.size,
                          form.kind, form.field,        {form.condition}};
}

// Whether the bytes before the displacement and immediates say all. A 3DNow! opcode comes after
// them, and a split-stack check is known by its displacement.
static bool has_form(const ZydisDecodedInstruction *insn, const struct hw_op *op)
{
    return insn->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && op->kind != HW_OP_IMMOVABLE &&
           !(insn->mnemonic == ZYDIS_MNEMONIC_CMP && insn->raw.prefix_count &&
             insn->raw.prefixes[0].value == FS_PREFIX);
}

static hw_error *remember(struct hw_op_decoder *decoder, const uint8_t *bytes,
                          const ZydisDecodedInstruction *insn, const struct hw_op *op)
{
    size_t head = insn->raw.disp.size     ? insn->raw.disp.offset
                  : insn->raw.imm[0].size ? insn->raw.imm[0].offset
                                          : insn->length;
    if (insn->attributes & ZYDIS_ATTRIB_HAS_SIB && insn->raw.modrm.mod != 0)
        head--; // only with that mode does the SIB byte decide on the size
    if (!has_form(insn, op) || decoder->memo.count + head > MAX_FORKS)
        return NULL;
    size_t fork = ROOT;
    HW_EACH_OF (byte, bytes, head - 1) {
        if (!decoder->memo.at[fork].by_byte[*byte].fork) {
            HW_TRY(hw_vec_resize(&decoder->memo, decoder->memo.count + 1));
            decoder->memo.at[fork].by_byte[*byte].fork = decoder->memo.count - 1;
        }
        fork = decoder->memo.at[fork].by_byte[*byte].fork;
    }
    size_t distance_size = insn->raw.imm[0].is_relative ? op->size - head : op->field ? 4 : 0;
    decoder->memo.at[fork].by_byte[bytes[head - 1]] =
        (union form){{op->size, op->kind, 0, op->field, op->condition, distance_size}};
    return NULL;
}

// Leaves the size of `op` 0 if there is no instruction at `offset`.
static hw_error *learn(struct hw_op_decoder *decoder, struct hw_code code, uint32_t offset,
                       struct hw_op *op)
{
    ZydisDecoder zydis;
    ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&zydis, ZYDIS_DECODER_MODE_MINIMAL, true);
    ZydisDecodedInstruction insn;
    op->size = 0;
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&zydis, NULL, code.bytes + offset,
                                                  code.size - offset, &insn)))
        return NULL;
    *op = op_from(&insn, offset);
    return remember(decoder, code.bytes + offset, &insn, op);
}

hw_error *hw_x86_decode_ops(struct hw_op_decoder *decoder, struct hw_code code)
{
    decoder->ops.count = decoder->padded.count = 0;
    HW_TRY(hw_vec_resize(&decoder->memo, HW_MAX(decoder->memo.count, ROOT + 1)));
    HW_TRY(hw_vec_append(&decoder->padded, code.bytes, code.size));
    HW_TRY(hw_vec_resize(&decoder->padded, code.size + PADDING));
    const uint8_t *bytes = decoder->padded.at;
    for (uint32_t offset = 0, size; offset < code.size; offset += size, decoder->ops.count++) {
        HW_TRY(hw_vec_reserve(&decoder->ops, 1));
        struct hw_op *op = &decoder->ops.at[decoder->ops.count];
        union form form = recall(decoder->memo.at, bytes + offset);
        size = form.size;
        if (size && size <= code.size - offset) {
            *op = op_of(form, bytes + offset, offset);
            continue;
        }
        HW_TRY(learn(decoder, code, offset, op));
        if (!(size = op->size))
            break;
    }
    return NULL;
}
