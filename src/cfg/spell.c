#include "cfg/spell.h"

// The most that an operand adds to a string: a specifier, a symbol, a plus sign and an addend.
enum { MAX_OPERAND_SIZE = 4 * sizeof(uint64_t) };

// BOLT spells a number in little-endian order without its high zero bytes, and zero as one byte.
static char *put_number(char *at, uint64_t number)
{
    memcpy(at, &number, sizeof number);
    return at + 8 - __builtin_clzll(number | 1) / 8;
}

// Copies too much rather than choose a length: nearly all strings are shorter than the padding.
static inline char *put_string(char *at, struct hw_string string)
{
    memcpy(at, string.text, HW_LLVM_TEXT_PADDING);
    if (string.size > HW_LLVM_TEXT_PADDING)
        memcpy(at, string.text, string.size);
    return at + string.size;
}

static char *put_expression(char *at, const struct hw_expression *expression)
{
    enum { PLUS = 0 };
    if (expression->specifier)
        at = put_number(at, expression->specifier);
    if (!expression->is_anonymous)
        at = put_number(at, expression->symbol);
    if (expression->addend)
        at = put_number(put_number(at, PLUS), expression->addend);
    return at;
}

static char *put_operands(const struct hw_speller *speller, char *at)
{
    const struct hw_llvm_insn *insn = &speller->context.insn;
    HW_EACH_OF (operand, insn->operands, insn->operand_count) {
        struct hw_expression expression;
        if (operand->role != HW_LLVM_PLAIN &&
            hw_symbolize(speller->symbolizer, &speller->context, operand, &expression))
            at = put_expression(at, &expression);
        else
            at = put_number(at, (uint64_t)operand->value);
    }
    return at;
}

// Keeps the mnemonics distinct and in the order of their numbers, which is that of their text.
static hw_error *add_mnemonic(hw_u32_vec *set, uint32_t mnemonic)
{
    size_t rank = 0;
    HW_EACH (other, set)
        rank += *other < mnemonic;
    if (rank < set->count && set->at[rank] == mnemonic)
        return NULL;
    HW_TRY(hw_vec_reserve(set, 1));
    for (size_t i = set->count++; i > rank; i--)
        set->at[i] = set->at[i - 1];
    set->at[rank] = mnemonic;
    return NULL;
}

static hw_error *spell_insn(struct hw_speller *speller)
{
    const struct hw_llvm_tables *tables = speller->symbolizer->binary->arch->llvm->tables;
    const struct hw_llvm_opcode *opcode = speller->context.insn.opcode;
    struct hw_string stem = hw_llvm_string(tables, opcode->stem);
    struct hw_string suffix = hw_llvm_string(tables, opcode->suffix);
    size_t room = stem.size + suffix.size + HW_LLVM_MAX_OPERANDS * MAX_OPERAND_SIZE;
    char *name = HW_NEED(hw_buf_room(&speller->names, room));
    char *text = HW_NEED(hw_buf_room(&speller->full, room));
    speller->names.size += (size_t)(put_string(put_string(name, stem), suffix) - name);
    char *operands = put_string(put_string(text, stem), suffix);
    speller->full.size += (size_t)(put_operands(speller, operands) - text);
    return add_mnemonic(&speller->mnemonics, opcode->mnemonic);
}

// Decodes an instruction as the CFG has it, and returns its size. The opcode is NULL if the tables
// lack it.
static uint32_t decode(struct hw_speller *speller, uint32_t offset, bool is_tail_call)
{
    const struct hw_binary *binary = speller->symbolizer->binary;
    const struct hw_llvm *llvm = binary->arch->llvm;
    struct hw_code func = speller->func;
    struct hw_relocs *relocs = &speller->context.relocs;
    for (; relocs->count && relocs->at->r_offset < func.address + offset; relocs->count--)
        relocs->at++;

    struct hw_llvm_insn *insn = &speller->context.insn;
    insn->target = 0;
    bool is_known = llvm->decode(func, offset, is_tail_call, insn);
    if (is_known && insn->target != func.address + func.size)
        return insn->size;

    struct hw_insn plain = {.size = 1};
    hw_cfg_decode(binary, &binary->funcs.at[speller->context.cfg->func], offset, &plain);
    if (!is_known)
        insn->opcode = NULL;
    else if (plain.flow == HW_FLOW_NOP && !(plain.flags & HW_INSN_REFERS))
        llvm->decode(llvm->nop, 0, false, insn); // it was a branch to the end of the function
    return plain.size;
}

static void count_unknown(struct hw_speller *speller, uint64_t address)
{
    if (speller->unknown_insns++ == 0 || address < speller->first_unknown)
        speller->first_unknown = address;
}

hw_error *hw_spell_block(struct hw_speller *speller, const struct hw_block *block)
{
    const struct hw_binary *binary = speller->symbolizer->binary;
    bool ends_in_jump = block->exit == HW_EXIT_JUMP || block->exit == HW_EXIT_BRANCH_JUMP;
    uint32_t end = ends_in_jump ? block->last_offset : block->last_offset + 1;
    speller->full.size = speller->loose.size = speller->mnemonics.count = 0;
    for (uint32_t offset = block->offset, size; offset < end; offset += size) {
        size = decode(speller, offset, block->exit == HW_EXIT_INDIRECT_TAIL_CALL);
        if (speller->context.insn.opcode)
            HW_TRY(spell_insn(speller));
        else
            count_unknown(speller, speller->func.address + offset);
    }

    HW_EACH (id, &speller->mnemonics) {
        struct hw_string mnemonic = hw_llvm_string(binary->arch->llvm->tables, *id);
        hw_buf_put(&speller->loose, mnemonic.text, mnemonic.size);
    }
    return hw_buf_check(&speller->loose);
}

hw_error *hw_speller_start(struct hw_speller *speller, const struct hw_cfg *cfg)
{
    const struct hw_binary *binary = speller->symbolizer->binary;
    struct hw_code func = speller->func = hw_func_code(binary, cfg->func);
    speller->context.cfg = cfg;
    speller->context.relocs = hw_static_relocs(binary, func.address, func.address + func.size);
    speller->names.size = 0;
    return NULL;
}

void hw_speller_free(struct hw_speller *speller)
{
    hw_buf_free(&speller->names);
    hw_buf_free(&speller->full);
    hw_buf_free(&speller->loose);
    hw_vec_free(&speller->mnemonics);
}
