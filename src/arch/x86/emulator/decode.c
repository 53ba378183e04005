#include "arch/x86/emulator/decode.h"

#include <Zydis/Zydis.h>

enum { SHIFT_BY_ONE = 0xd1 }; // the opcode

struct hw_decoder {
    ZydisDecoder zydis;
    const struct hw_rule *rules[ZYDIS_MNEMONIC_MAX_VALUE + 1];
};

struct decoded {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct hw_decoder *hw_decoder_new(void)
{
    const struct hw_rule *const tables[] = {
        hw_arithmetic_rules, hw_bit_rules,    hw_control_rules, hw_lane_rules,  hw_shuffle_rules,
        hw_floating_rules,   hw_native_rules, hw_text_rules,    hw_system_rules};
    struct hw_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return NULL;
    ZydisDecoderInit(&decoder->zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t i = 0; i < HW_COUNT(tables); i++)
        for (const struct hw_rule *rule = tables[i]; rule->action; rule++)
            decoder->rules[rule->mnemonic] = rule;
    return decoder;
}

static bool names_mask(const struct decoded *insn)
{
    HW_EACH_OF (operand, insn->operands, insn->info.operand_count_visible)
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->encoding != ZYDIS_OPERAND_ENCODING_MASK &&
            ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_MASK)
            return true;
    return false;
}

// Two tables are searched apart, because MOVSD, VPCMPEQB and others also name SSE instructions.
static const struct hw_rule *find_rule(const struct hw_decoder *decoder, const struct decoded *insn)
{
    bool is_string = insn->info.meta.category == ZYDIS_CATEGORY_STRINGOP;
    if (!is_string && !names_mask(insn))
        return decoder->rules[insn->info.mnemonic];
    for (const struct hw_rule *rule = is_string ? hw_string_rules : hw_mask_rules; rule->action;
         rule++)
        if (rule->mnemonic == insn->info.mnemonic)
            return rule;
    return NULL;
}

static bool convert_register(ZydisRegister reg, struct hw_operand *operand)
{
    uint8_t id = (uint8_t)ZydisRegisterGetId(reg);
    *operand = (struct hw_operand){
        .size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8,
        .reg = id,
    };
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_GPR8: // Zydis counts AL to BL, AH to BH, and then SPL to R15B
        operand->reg = id < 4 ? id : id - 4;
        operand->byte = id >= 4 && id < 8;
        return true;
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        return true;
    case ZYDIS_REGCLASS_MASK:
        *operand = (struct hw_operand){.size = 8, .reg = HW_K0 + id};
        return true;
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        operand->kind = HW_IN_VECTOR;
        return true;
    default:
        return false;
    }
}

static uint8_t address_register(ZydisRegister reg)
{
    if (reg == ZYDIS_REGISTER_RIP || reg == ZYDIS_REGISTER_EIP)
        return HW_RIP;
    return reg == ZYDIS_REGISTER_NONE ? HW_ZERO : (uint8_t)ZydisRegisterGetId(reg);
}

static bool convert_memory(const struct decoded *insn, const ZydisDecodedOperand *from,
                           struct hw_operand *operand)
{
    ZydisMnemonic name = insn->info.mnemonic;
    bool is_area = name == ZYDIS_MNEMONIC_XSAVE || name == ZYDIS_MNEMONIC_XSAVEC ||
                   name == ZYDIS_MNEMONIC_XRSTOR; // their rules know its size
    *operand = (struct hw_operand){
        .kind = HW_IN_MEMORY,
        .size = (uint8_t)(from->size / 8),
        .reg = address_register(from->mem.base),
        .index = address_register(from->mem.index),
        .scale = from->mem.scale,
        .segment = from->mem.segment == ZYDIS_REGISTER_FS   ? HW_FS_BASE
                   : from->mem.segment == ZYDIS_REGISTER_GS ? HW_GS_BASE
                                                            : HW_ZERO,
        .has_short_address = insn->info.address_width == 32,
        .value = (uint64_t)from->mem.disp.value,
    };
    return from->mem.type != ZYDIS_MEMOP_TYPE_VSIB && (from->size <= 8 * HW_VECTOR_SIZE || is_area);
}

static bool convert_operand(const struct decoded *insn, const ZydisDecodedOperand *from,
                            struct hw_operand *operand)
{
    if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return convert_register(from->reg.value, operand);
    if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return convert_memory(insn, from, operand);
    *operand = (struct hw_operand){.kind = HW_IMMEDIATE, .size = 8, .value = from->imm.value.u};
    return from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

// Of what AVX-512 adds to an instruction, the rules know only masks on integers.
static bool convert_evex(const struct decoded *insn, struct hw_emu_op *op)
{
    const ZydisDecodedInstructionRawEvex *evex = &insn->info.raw.evex;
    ZydisElementType type = insn->operands[0].element_type;
    op->is_masked = evex->aaa != 0;
    op->mask.reg = HW_K0 + evex->aaa;
    op->mask.element = insn->operands[0].element_size / 8;
    op->mask.zeroes = evex->z;
    return !evex->b &&
           (!op->is_masked || type == ZYDIS_ELEMENT_TYPE_INT || type == ZYDIS_ELEMENT_TYPE_UINT);
}

static bool apply_rule(const struct decoded *insn, const struct hw_rule *rule, struct hw_emu_op *op)
{
    const ZydisDecodedInstruction *info = &insn->info;
    bool is_string = info->meta.category == ZYDIS_CATEGORY_STRINGOP, has_vector = false;
    if (info->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && !convert_evex(insn, op))
        return false;
    unsigned count = is_string ? 2 : info->operand_count_visible;
    HW_EACH_OF (from, insn->operands, count) {
        if (from->encoding == ZYDIS_OPERAND_ENCODING_MASK)
            continue;
        struct hw_operand operand;
        if (!convert_operand(insn, from, &operand))
            return false;
        has_vector |= operand.kind == HW_IN_VECTOR;
        if (!has_vector || operand.kind != HW_IMMEDIATE)
            op->operands[op->count++] = operand;
    }
    op->action = rule->action;
    op->variant = rule->variant;
    op->element = rule->element;
    op->size = info->operand_width / 8;
    op->clears_upper = info->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    op->repeats_while_equal = info->attributes & ZYDIS_ATTRIB_HAS_REPE;
    op->repeats =
        info->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
    // Zydis calls OF undefined after every shift, but runtimes test it when they tag an integer.
    bool shifts_by_one =
        info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && (info->opcode | 1) == SHIFT_BY_ONE;
    op->clobbered_flags = shifts_by_one ? 0 : info->cpu_flags->undefined & HW_STATUS_FLAGS;
    return true;
}

static bool is_unbounded(const ZydisDecodedInstruction *info)
{
    return info->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
           (info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR &&
            info->mnemonic != ZYDIS_MNEMONIC_SYSCALL) ||
           (info->meta.category == ZYDIS_CATEGORY_STRINGOP && info->address_width != 64);
}

static bool note_output(const struct decoded *insn, const ZydisDecodedOperand *output,
                        struct hw_emu_op *op)
{
    if (output->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return output->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
               convert_memory(insn, output, &op->clobbered.memory);
    struct hw_operand operand;
    if (convert_register(output->reg.value, &operand)) {
        *(operand.kind == HW_IN_VECTOR ? &op->clobbered.vectors : &op->clobbered.registers) |=
            1U << operand.reg;
        return true;
    }
    // No rule reads the x87 or MMX registers, so they need no marks.
    ZydisRegisterClass class = ZydisRegisterGetClass(output->reg.value);
    return class != ZYDIS_REGCLASS_IP && class != ZYDIS_REGCLASS_SEGMENT;
}

static bool note_outputs(const struct decoded *insn, struct hw_emu_op *op)
{
    const ZydisAccessedFlags *flags = insn->info.cpu_flags;
    op->clobbered_flags = (flags->modified | flags->set_0 | flags->set_1 | flags->undefined) &
                          (HW_STATUS_FLAGS | HW_DF);
    op->count = 0;
    memset(&op->clobbered, 0, sizeof op->clobbered);
    if (insn->info.meta.category == ZYDIS_CATEGORY_X87_ALU ||
        insn->info.meta.isa_ext == ZYDIS_ISA_EXT_X87)
        op->clobbered.registers = 1U << HW_X87_STATUS;
    HW_EACH_OF (operand, insn->operands, insn->info.operand_count)
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && !note_output(insn, operand, op))
            return false;
    return true;
}

static struct hw_field field(const struct hw_emu_op *op, unsigned offset, unsigned bits,
                             bool is_signed, const uint64_t *value)
{
    return (struct hw_field){offset, 64 - bits, is_signed ? 0 : 64 - bits,
                             (const char *)value - (const char *)op};
}

// Some encodings scale the displacement, or put a register or an opcode after it.
static bool has_plain_fields(const struct decoded *insn)
{
    HW_EACH_OF (operand, insn->operands, insn->info.operand_count_visible)
        if (operand->encoding == ZYDIS_OPERAND_ENCODING_IS4)
            return false;
    return insn->info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
           insn->info.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX;
}

static void find_fields(const struct decoded *insn, struct hw_emu_op *op)
{
    const ZydisDecodedInstructionRaw *raw = &insn->info.raw;
    const uint64_t *displacement = &op->selector, *immediate = &op->selector;
    if (op->action == hw_clobber_outputs)
        displacement = &op->clobbered.memory.value;
    HW_EACH_OF (operand, op->operands, op->count)
        if (operand->kind == HW_IN_MEMORY)
            displacement = &operand->value;
        else if (operand->kind == HW_IMMEDIATE)
            immediate = &operand->value;
    if (raw->disp.size && has_plain_fields(insn))
        op->displacement = field(op, raw->disp.offset, raw->disp.size, true, displacement);
    if (raw->imm[0].size)
        op->immediate = field(op, raw->imm[0].offset, raw->imm[0].size,
                              raw->imm[0].is_signed && immediate != &op->selector, immediate);
    if (has_plain_fields(insn))
        op->form_length -= (raw->disp.size + raw->imm[0].size + raw->imm[1].size) / 8;
}

bool hw_decode_op(const struct hw_decoder *decoder, const uint8_t *code, struct hw_emu_op *op)
{
    struct decoded insn;
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder->zydis, code, HW_LONGEST_INSTRUCTION,
                                           &insn.info, insn.operands)))
        return false;
    *op = (struct hw_emu_op){
        .action = hw_clobber_outputs, .length = insn.info.length, .form_length = insn.info.length};
    op->displacement = op->immediate = field(op, 0, 64, false, &op->selector);
    const struct hw_rule *rule = find_rule(decoder, &insn);
    if (is_unbounded(&insn.info) || (rule && rule->action == hw_halt_unsupported) ||
        !((rule && apply_rule(&insn, rule, op)) || note_outputs(&insn, op)))
        op->action = hw_halt_unsupported;
    find_fields(&insn, op);
    return true;
}
