// What x86 instructions do with addresses. Arithmetic of less than 64 bits is taken for numbers'.
#include "arch/x86/operands.h"
#include "rewrite/x86/x86.h"

enum { RSP = 4, RBP = 5, NONE = HW_NO_REGISTER };
enum { ARITHMETIC_FLAGS = 0x8d5 };

const struct hw_convention hw_x86_convention = {.arguments = 0x3c6,
                                                .results = 0x5,
                                                .callee_saved = 0xf038,
                                                .buffers = 0xc0,
                                                .second_argument = 6,
                                                .stack = RSP,
                                                .frame = RBP,
                                                .pushed_by_call = 8};

struct insn {
    struct hw_decoded decoded;
    uint64_t next;
    struct hw_steps *steps;
};

static unsigned number_of(ZydisRegister name)
{
    if (name >= ZYDIS_REGISTER_XMM0 && name <= ZYDIS_REGISTER_XMM15)
        return hw_lane(name - ZYDIS_REGISTER_XMM0, 0);
    uint32_t bit = hw_register_bit(name);
    return bit ? (unsigned)__builtin_ctz(bit) : NONE;
}

static struct hw_step *add_access(const struct insn *insn, enum hw_step_kind kind, unsigned reg,
                                  const ZydisDecodedOperand *memory, unsigned word)
{
    bool is_relative = memory->mem.base == ZYDIS_REGISTER_RIP;
    unsigned index = memory->mem.scale > 1 ? HW_SOME_NUMBER : number_of(memory->mem.index);
    struct hw_step *step = hw_add_step(insn->steps, kind, reg, number_of(memory->mem.base), index,
                                       memory->mem.disp.value + 8 * (int64_t)word +
                                           (is_relative ? (int64_t)insn->next : 0));
    step->is_relative = is_relative;
    return step;
}

// The register that has a word of an operand, which is the given scratch one if need be.
static unsigned get(const struct insn *insn, const ZydisDecodedOperand *operand, unsigned word,
                    unsigned scratch)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return HW_MIN(number_of(operand->reg.value) + word, HW_SOME_NUMBER);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        hw_add_step(insn->steps, HW_STEP_SUM, scratch, NONE, NONE, operand->imm.value.s);
        return scratch;
    }
    // Half of a slot of the GOT will do for a short size.
    bool is_word = operand->size >= (operand->mem.base == ZYDIS_REGISTER_RIP ? 32 : 64);
    add_access(insn, HW_STEP_LOAD, is_word ? scratch : NONE, operand, word);
    return is_word ? scratch : HW_SOME_NUMBER;
}

static void put(const struct insn *insn, const ZydisDecodedOperand *operand, unsigned word,
                unsigned reg)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        add_access(insn, HW_STEP_STORE, reg, operand, word)->size = HW_MIN(operand->size / 8, 8);
    else if (operand->size >= 32)
        hw_add_copy(insn->steps, HW_MIN(number_of(operand->reg.value) + word, NONE), reg);
}

// The first operand gets a word of `low` and a word of `high`.
static void pack(const struct insn *insn, const ZydisDecodedOperand *low, unsigned low_word,
                 const ZydisDecodedOperand *high, unsigned high_word)
{
    unsigned first = get(insn, low, low_word, HW_SCRATCH);
    put(insn, insn->decoded.operands, 1, get(insn, high, high_word, HW_SCRATCH + 1));
    put(insn, insn->decoded.operands, 0, first);
}

// Compilers put two pointers together in a vector, to store or copy both at once.
static bool describe_vectors(const struct insn *insn)
{
    const ZydisDecodedOperand *first = insn->decoded.operands,
                              *last = first + insn->decoded.insn.operand_count_visible - 1;
    switch (insn->decoded.insn.mnemonic) {
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_VMOVQ:
        put(insn, first, 0, get(insn, last, 0, HW_SCRATCH));
        return true;
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_VMOVAPS:
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_VMOVUPS:
    case ZYDIS_MNEMONIC_MOVDQA:
    case ZYDIS_MNEMONIC_VMOVDQA:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_VMOVDQU:
        pack(insn, last, 0, last, 1);
        return true;
    case ZYDIS_MNEMONIC_MOVHPS:
    case ZYDIS_MNEMONIC_VMOVHPS:
    case ZYDIS_MNEMONIC_MOVLHPS:
    case ZYDIS_MNEMONIC_VMOVLHPS:
    case ZYDIS_MNEMONIC_PUNPCKLQDQ:
    case ZYDIS_MNEMONIC_VPUNPCKLQDQ:
        if (first->type == ZYDIS_OPERAND_TYPE_MEMORY)
            put(insn, first, 0, get(insn, last, 1, HW_SCRATCH));
        else
            pack(insn, last - 1, 0, last, 0);
        return true;
    case ZYDIS_MNEMONIC_MOVHLPS:
    case ZYDIS_MNEMONIC_VMOVHLPS:
        put(insn, first, 0, get(insn, last, 1, HW_SCRATCH));
        return true;
    case ZYDIS_MNEMONIC_PINSRQ:
    case ZYDIS_MNEMONIC_VPINSRQ:
        if (last->imm.value.u & 1)
            pack(insn, last - 2, 0, last - 1, 0);
        return last->imm.value.u & 1;
    case ZYDIS_MNEMONIC_PEXTRQ:
    case ZYDIS_MNEMONIC_VPEXTRQ:
        put(insn, first, 0, get(insn, last - 1, last->imm.value.u & 1, HW_SCRATCH));
        return true;
    default:
        return false;
    }
}

static void add_to_first(const struct insn *insn, unsigned index, int64_t constant)
{
    const ZydisDecodedOperand *first = insn->decoded.operands;
    hw_add_step(insn->steps, HW_STEP_SUM, HW_SCRATCH, get(insn, first, 0, HW_SCRATCH), index,
                constant);
    put(insn, first, 0, HW_SCRATCH);
}

static void relate(const struct insn *insn, enum hw_step_kind kind, unsigned reg)
{
    const ZydisDecodedOperand *operands = insn->decoded.operands;
    unsigned first = get(insn, &operands[0], 0, HW_SCRATCH);
    hw_add_step(insn->steps, kind, reg, first, get(insn, &operands[1], 0, HW_SCRATCH + 1), 0)
        ->size = insn->decoded.insn.operand_width / 8;
}

static bool describe_stack(const struct insn *insn)
{
    const ZydisDecodedOperand *first = insn->decoded.operands;
    switch (insn->decoded.insn.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        hw_add_step(insn->steps, HW_STEP_STORE, get(insn, first, 0, HW_SCRATCH), RSP, NONE, -8);
        hw_add_step(insn->steps, HW_STEP_SUM, RSP, RSP, NONE, -8);
        return true;
    case ZYDIS_MNEMONIC_POP:
        hw_add_step(insn->steps, HW_STEP_LOAD, HW_SCRATCH, RSP, NONE, 0);
        hw_add_step(insn->steps, HW_STEP_SUM, RSP, RSP, NONE, 8);
        put(insn, first, 0, HW_SCRATCH);
        return true;
    default:
        return false;
    }
}

static bool describe_integers(const struct insn *insn, const struct hw_binary *binary)
{
    const ZydisDecodedInstruction *decoded = &insn->decoded.insn;
    const ZydisDecodedOperand *first = insn->decoded.operands, *second = first + 1;
    bool is_wide = decoded->operand_width == 64;
    bool has_constant = second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    int64_t constant = has_constant ? second->imm.value.s : 0;
    bool is_small = has_constant && (binary->is_pic || constant <= UINT16_MAX);
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        put(insn, first, 0, get(insn, second, 0, HW_SCRATCH));
        return true;
    case ZYDIS_MNEMONIC_LEA:
        add_access(insn, HW_STEP_SUM, number_of(first->reg.value), second, 0);
        return true;
    case ZYDIS_MNEMONIC_TEST:
        if (has_constant)
            relate(insn, HW_STEP_TEST, NONE);
        return has_constant;
    case ZYDIS_MNEMONIC_CMP: // a small constant is a special value, such as SIG_IGN
        insn->steps->limit = constant == (uint16_t)constant ? (uint32_t)constant : 0;
        if (is_wide && !is_small)
            relate(insn, HW_STEP_COMPARE, NONE);
        return is_wide && !is_small;
    case ZYDIS_MNEMONIC_SUB:
        if (is_wide && is_small)
            add_to_first(insn, NONE, -constant);
        else if (!is_small)
            relate(insn, HW_STEP_SUBTRACT, NONE);
        return insn->steps->count;
    case ZYDIS_MNEMONIC_AND: // it may round down to the page
        if (is_wide && constant < 0)
            add_to_first(insn, HW_SOME_NUMBER, 0);
        return insn->steps->count;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        if (is_wide)
            add_to_first(insn, HW_SOME_NUMBER, 0);
        return is_wide;
    case ZYDIS_MNEMONIC_ADD:
        if (is_wide)
            add_to_first(insn, has_constant ? NONE : get(insn, second, 0, HW_SCRATCH + 1),
                         constant);
        return is_wide;
    default:
        if (decoded->meta.category == ZYDIS_CATEGORY_CMOV)
            relate(insn, HW_STEP_SELECT, number_of(first->reg.value));
        return insn->steps->count;
    }
}

static void describe_transfer(const struct insn *insn)
{
    const ZydisDecodedInstruction *decoded = &insn->decoded.insn;
    ZydisInstructionCategory category = decoded->meta.category;
    struct hw_steps *steps = insn->steps;
    if (category == ZYDIS_CATEGORY_RET) {
        steps->kind = HW_OP_RETURN;
    } else if (decoded->raw.imm[0].is_relative) {
        steps->target = insn->next + (uint64_t)decoded->raw.imm[0].value.s;
        steps->kind = category == ZYDIS_CATEGORY_CALL        ? HW_OP_CALL
                      : category == ZYDIS_CATEGORY_UNCOND_BR ? HW_OP_JUMP
                                                             : HW_OP_BRANCH;
    } else {
        steps->through = (uint8_t)get(insn, insn->decoded.operands, 0, HW_SCRATCH);
        steps->kind = category == ZYDIS_CATEGORY_CALL ? HW_OP_INDIRECT_CALL : HW_OP_INDIRECT_JUMP;
    }
}

static void describe_accesses(const struct insn *insn)
{
    HW_EACH_OF (operand, insn->decoded.operands, insn->decoded.insn.operand_count)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            add_access(insn,
                       operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? HW_STEP_STORE
                                                                          : HW_STEP_LOAD,
                       NONE, operand, 0)
                ->size = (uint8_t)HW_MIN(operand->size / 8, 64);
}

// Transfers seldom repeat, so they are the most common to be asked about. These need no Zydis.
static bool describe_plain_transfer(struct hw_code code, struct hw_steps *steps)
{
    enum { EQUAL = 4 };
    if (code.size < HW_X86_LONG)
        return false;
    const uint8_t *at = code.bytes;
    bool is_long = at[0] == 0x0f && at[1] >> 4 == 8, is_branch = is_long || at[0] >> 4 == 7;
    bool is_near = (at[0] & 0xfe) == 0xe8;
    if (!is_branch && !is_near && at[0] != 0xeb)
        return false;
    uint8_t size = is_long ? HW_X86_LONG : is_near ? HW_X86_NEAR : HW_X86_SHORT;
    int32_t distance = size == HW_X86_SHORT ? (int8_t)at[1] : (int32_t)hw_load32(at + size - 4);
    *steps = (struct hw_steps){size,
                               is_branch       ? HW_OP_BRANCH
                               : at[0] == 0xe8 ? HW_OP_CALL
                                               : HW_OP_JUMP,
                               .asks_order = is_branch && (at[is_long] & 0xe) != EQUAL,
                               .reads_flags = is_branch,
                               .target = code.address + size + (uint64_t)distance};
    return true;
}

void hw_x86_describe(const struct hw_binary *binary, struct hw_code code, struct hw_steps *steps)
{
    if (describe_plain_transfer(code, steps))
        return;
    struct insn insn;
    hw_decode_operands(code, 0, &insn.decoded);
    const ZydisDecodedInstruction *decoded = &insn.decoded.insn;
    const ZydisAccessedFlags *flags = decoded->cpu_flags;
    insn.next = code.address + decoded->length;
    insn.steps = steps;
    ZydisAccessedFlagsMask tested = flags ? flags->tested & ARITHMETIC_FLAGS : 0;
    *steps = (struct hw_steps){decoded->length, .asks_order = tested & ~ZYDIS_CPUFLAG_ZF,
                               .reads_flags = tested,
                               .sets_flags = flags && flags->modified & ARITHMETIC_FLAGS};
    if (decoded->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE) {
        describe_transfer(&insn);
    } else if (decoded->length && decoded->mnemonic != ZYDIS_MNEMONIC_NOP) {
        HW_EACH_OF (operand, insn.decoded.operands, decoded->operand_count) {
            bool is_written = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                              operand->actions & ZYDIS_OPERAND_ACTION_WRITE;
            unsigned reg = is_written ? number_of(operand->reg.value) : NONE;
            steps->writes |= reg == NONE ? 0 : (uint64_t)(reg < HW_LANES ? 1 : 3) << reg;
        }
        if (!describe_integers(&insn, binary) && !describe_stack(&insn) && !describe_vectors(&insn))
            describe_accesses(&insn);
    }
}
