// A program repeats a few thousand instructions over and over, and most are spelled alike wherever
// they stand. So recent spellings are kept, by the instruction's bytes, to save decoding it again.
#include "program/cfg/spell.h"

enum {
    MAX_OPERAND_SIZE = 4 * sizeof(uint64_t), // a specifier, a symbol, a plus sign and an addend
    RECENT_BITS = 12,
};

struct hw_spelling {
    uint64_t bytes; // of the instruction, which has `size` of them
    uint8_t size;
    int8_t distance; // to the target of a short branch, or 0
    uint8_t name_size, text_size;
    uint16_t mnemonic;
    char text[32]; // the name, and then the operands
};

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

// There is room for it.
static inline void add_mnemonic(struct hw_speller *speller, uint16_t mnemonic)
{
    speller->mnemonics.at[speller->mnemonics.count] = mnemonic;
    speller->mnemonics.count += !hw_bit(speller->has_mnemonic, mnemonic);
    hw_bit_set(speller->has_mnemonic, mnemonic);
}

// Decodes an instruction as the CFG has it. Returns false if the tables lack it.
static bool decode(struct hw_speller *speller, uint32_t offset, bool is_tail_call)
{
    const struct hw_binary *binary = speller->symbolizer->binary;
    const struct hw_llvm *llvm = binary->arch->llvm;
    struct hw_llvm_insn *insn = &speller->context.insn;
    insn->target = 0;
    if (!llvm->decode(speller->func, offset, is_tail_call, insn))
        return false;
    struct hw_insn plain;
    if (insn->target == speller->func.address + speller->func.size &&
        hw_cfg_decode(binary, &binary->funcs.at[speller->context.cfg->func], offset, &plain) &&
        plain.flow == HW_FLOW_NOP && !(plain.flags & HW_INSN_REFERS))
        llvm->decode(llvm->nop, 0, false, insn); // it was a branch to the end of the function
    return true;
}

// Whether the decoded instruction is spelled alike wherever it has no relocation, and its target,
// if it is a short branch, lies in its function.
static bool is_worth_keeping(const struct hw_speller *speller)
{
    const struct hw_binary *binary = speller->symbolizer->binary;
    const struct hw_llvm_insn *insn = &speller->context.insn;
    int64_t distance = (int64_t)(insn->target - insn->address);
    HW_EACH_OF (operand, insn->operands, insn->operand_count) {
        if (operand->role >= HW_LLVM_ADDRESS)
            return operand->role == HW_LLVM_TARGET && distance == (int8_t)distance &&
                   insn->target - speller->func.address < speller->func.size;
        if (!binary->is_pic && operand->role == HW_LLVM_DISPLACEMENT &&
            hw_section_at(binary, (uint64_t)operand->value))
            return false; // to some function, that may be the address of its jump table
    }
    return insn->target == 0;
}

// Spells the decoded instruction. If that is worth keeping, it goes with `key` into `slot`.
static hw_error *spell_afresh(struct hw_speller *speller, struct hw_spelling *slot, uint64_t key)
{
    const struct hw_llvm_tables *tables = speller->symbolizer->binary->arch->llvm->tables;
    const struct hw_llvm_insn *insn = &speller->context.insn;
    struct hw_string stem = hw_llvm_string(tables, insn->opcode->stem);
    struct hw_string suffix = hw_llvm_string(tables, insn->opcode->suffix);
    size_t name_size = stem.size + suffix.size;
    size_t room = name_size + HW_LLVM_MAX_OPERANDS * MAX_OPERAND_SIZE;
    char *name = HW_NEED(hw_buf_room(&speller->names, room));
    char *text = HW_NEED(hw_buf_room(&speller->full, room));
    put_string(put_string(name, stem), suffix);
    size_t size =
        (size_t)(put_operands(speller, put_string(put_string(text, stem), suffix)) - text);
    speller->names.size += name_size;
    speller->full.size += size;
    add_mnemonic(speller, insn->opcode->mnemonic);

    if (slot && size <= sizeof slot->text && is_worth_keeping(speller)) {
        int8_t distance = insn->target ? (int8_t)(insn->target - insn->address) : 0;
        *slot = (struct hw_spelling){
            key, insn->size, distance, (uint8_t)name_size, (uint8_t)size, insn->opcode->mnemonic};
        memcpy(slot->text, text, sizeof slot->text);
    }
    return NULL;
}

static hw_error *spell_again(struct hw_speller *speller, const struct hw_spelling *spelling)
{
    enum { ROOM = sizeof spelling->text };
    memcpy(HW_NEED(hw_buf_room(&speller->names, ROOM)), spelling->text, ROOM);
    memcpy(HW_NEED(hw_buf_room(&speller->full, ROOM)), spelling->text, ROOM);
    speller->names.size += spelling->name_size;
    speller->full.size += spelling->text_size;
    add_mnemonic(speller, spelling->mnemonic);
    return NULL;
}

// Passes over the relocations before an instruction, and tells whether it has one.
static bool reach_reloc(struct hw_relocs *relocs, uint64_t address, size_t size)
{
    for (; relocs->count && relocs->at->r_offset < address; relocs->count--)
        relocs->at++;
    return relocs->count && relocs->at->r_offset < address + size;
}

static hw_error *spell_insn(struct hw_speller *speller, uint32_t offset, uint32_t size,
                            bool is_tail_call)
{
    struct hw_code func = speller->func;
    struct hw_spelling *slot = NULL;
    uint64_t bytes = 0, address = func.address + offset;
    bool has_reloc = reach_reloc(&speller->context.relocs, address, size);
    if (!has_reloc && !is_tail_call && size <= sizeof bytes && offset + sizeof bytes <= func.size) {
        bytes = hw_load64(func.bytes + offset) << 8 * (sizeof bytes - size);
        slot = &speller->recent[hw_scatter(bytes, RECENT_BITS)];
        if (slot->bytes == bytes && slot->size == size &&
            (uint64_t)offset + slot->distance < func.size)
            return spell_again(speller, slot);
    }
    if (decode(speller, offset, is_tail_call))
        return spell_afresh(speller, slot, bytes);
    if (speller->unknown_insns++ == 0 || address < speller->first_unknown)
        speller->first_unknown = address;
    return NULL;
}

static int compare_ids(const void *a, const void *b)
{
    return HW_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

// The order of the mnemonics' numbers is that of their text.
static hw_error *spell_mnemonics(struct hw_speller *speller)
{
    hw_sort_short(speller->mnemonics.at, speller->mnemonics.count, compare_ids);
    HW_EACH (id, &speller->mnemonics) {
        struct hw_string mnemonic =
            hw_llvm_string(speller->symbolizer->binary->arch->llvm->tables, *id);
        put_string(HW_NEED(hw_buf_room(&speller->loose, mnemonic.size + HW_LLVM_TEXT_PADDING)),
                   mnemonic);
        speller->loose.size += mnemonic.size;
        hw_bit_clear(speller->has_mnemonic, *id);
    }
    return NULL;
}

hw_error *hw_spell_block(struct hw_speller *speller, const struct hw_block *block)
{
    bool ends_in_jump = block->exit == HW_EXIT_JUMP || block->exit == HW_EXIT_BRANCH_JUMP;
    uint32_t end = ends_in_jump ? block->last_offset : block->offset + block->size;
    speller->full.size = speller->loose.size = speller->mnemonics.count = 0;
    HW_TRY(hw_vec_reserve(&speller->mnemonics, block->insn_count));
    for (uint32_t offset = block->offset, next; offset < end; offset = next) {
        next = (uint32_t)hw_bit_next(speller->context.cfg->starts, offset + 1, end);
        HW_TRY(
            spell_insn(speller, offset, next - offset, block->exit == HW_EXIT_INDIRECT_TAIL_CALL));
    }
    return spell_mnemonics(speller);
}

hw_error *hw_speller_start(struct hw_speller *speller, const struct hw_cfg *cfg)
{
    const struct hw_binary *binary = speller->symbolizer->binary;
    struct hw_code func = speller->func = hw_func_code(binary, cfg->func);
    hw_prefetch(func.bytes, func.size);
    hw_cfg_prefetch(cfg);
    speller->context.cfg = cfg;
    speller->context.relocs = hw_static_relocs(binary, func.address, func.address + func.size);
    speller->names.size = 0;
    if (!speller->recent)
        speller->recent = HW_NEED(calloc(1 << RECENT_BITS, sizeof *speller->recent));
    return NULL;
}

void hw_speller_free(struct hw_speller *speller)
{
    hw_buf_free(&speller->names);
    hw_buf_free(&speller->full);
    hw_buf_free(&speller->loose);
    hw_vec_free(&speller->mnemonics);
    free(speller->recent);
}
