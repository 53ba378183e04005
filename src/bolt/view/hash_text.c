// A program repeats a few thousand instructions over and over, and most are written alike wherever
// they stand. So recent texts are kept, by the instruction's bytes, to save decoding it again.
#include "bolt/view/hash_text.h"

enum {
    MAX_OPERAND_SIZE = 4 * sizeof(uint64_t), // a specifier, a symbol, a plus sign and an addend
    RECENT_BITS = 12,
};

struct hw_insn_text {
    uint64_t bytes; // of the instruction, which has `size` of them
    uint8_t size;
    int8_t distance; // to the target of a short branch, or 0
    uint8_t name_size, text_size;
    uint16_t mnemonic;
    char text[32]; // the name, and then the operands
};

// BOLT writes a number in little-endian order without its high zero bytes, and zero as one byte.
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

static char *put_operands(const struct hw_hash_text *strings, char *at)
{
    const struct hw_llvm_insn *insn = &strings->context.insn;
    HW_EACH_OF (operand, insn->operands, insn->operand_count) {
        struct hw_expression expression;
        if (operand->role != HW_LLVM_PLAIN &&
            hw_symbolize(strings->symbolizer, &strings->context, operand, &expression))
            at = put_expression(at, &expression);
        else
            at = put_number(at, (uint64_t)operand->value);
    }
    return at;
}

// There is room for it.
static inline void add_mnemonic(struct hw_hash_text *strings, uint16_t mnemonic)
{
    strings->mnemonics.at[strings->mnemonics.count] = mnemonic;
    strings->mnemonics.count += !hw_bit(strings->has_mnemonic, mnemonic);
    hw_bit_set(strings->has_mnemonic, mnemonic);
}

// Decodes an instruction as the CFG has it. Returns false if the tables lack it.
static bool decode(struct hw_hash_text *strings, uint32_t offset, bool is_tail_call)
{
    const struct hw_binary *binary = strings->symbolizer->binary;
    const struct hw_llvm *llvm = binary->arch->llvm;
    struct hw_llvm_insn *insn = &strings->context.insn;
    insn->target = 0;
    if (!llvm->decode(strings->func, offset, is_tail_call, insn))
        return false;
    struct hw_insn plain;
    if (insn->target == strings->func.address + strings->func.size &&
        hw_cfg_decode(binary, &binary->funcs.at[strings->context.cfg->func], offset, &plain) &&
        plain.flow == HW_FLOW_NOP && !(plain.flags & HW_INSN_REFERS))
        llvm->decode(llvm->nop, 0, false, insn); // it was a branch to the end of the function
    return true;
}

// Whether the decoded instruction is written alike wherever it has no relocation, and its target,
// if it is a short branch, lies in its function.
static bool is_worth_keeping(const struct hw_hash_text *strings)
{
    const struct hw_binary *binary = strings->symbolizer->binary;
    const struct hw_llvm_insn *insn = &strings->context.insn;
    int64_t distance = (int64_t)(insn->target - insn->address);
    HW_EACH_OF (operand, insn->operands, insn->operand_count) {
        if (operand->role >= HW_LLVM_ADDRESS)
            return operand->role == HW_LLVM_TARGET && distance == (int8_t)distance &&
                   insn->target - strings->func.address < strings->func.size;
        if (!binary->is_pic && operand->role == HW_LLVM_DISPLACEMENT &&
            hw_section_at(binary, (uint64_t)operand->value))
            return false; // to some function, that may be the address of its jump table
    }
    return insn->target == 0;
}

// Writes the decoded instruction. If that is worth keeping, it goes with `key` into `slot`.
static hw_error *put_afresh(struct hw_hash_text *strings, struct hw_insn_text *slot, uint64_t key)
{
    const struct hw_llvm_tables *tables = strings->symbolizer->binary->arch->llvm->tables;
    const struct hw_llvm_insn *insn = &strings->context.insn;
    struct hw_string stem = hw_llvm_string(tables, insn->opcode->stem);
    struct hw_string suffix = hw_llvm_string(tables, insn->opcode->suffix);
    size_t name_size = stem.size + suffix.size;
    size_t room = name_size + HW_LLVM_MAX_OPERANDS * MAX_OPERAND_SIZE;
    char *name = HW_NEED(hw_buf_room(&strings->names, room));
    char *text = HW_NEED(hw_buf_room(&strings->full, room));
    put_string(put_string(name, stem), suffix);
    size_t size =
        (size_t)(put_operands(strings, put_string(put_string(text, stem), suffix)) - text);
    strings->names.size += name_size;
    strings->full.size += size;
    add_mnemonic(strings, insn->opcode->mnemonic);

    if (slot && size <= sizeof slot->text && is_worth_keeping(strings)) {
        int8_t distance = insn->target ? (int8_t)(insn->target - insn->address) : 0;
        *slot = (struct hw_insn_text){
            key, insn->size, distance, (uint8_t)name_size, (uint8_t)size, insn->opcode->mnemonic};
        memcpy(slot->text, text, sizeof slot->text);
    }
    return NULL;
}

static hw_error *put_again(struct hw_hash_text *strings, const struct hw_insn_text *known)
{
    enum { ROOM = sizeof known->text };
    memcpy(HW_NEED(hw_buf_room(&strings->names, ROOM)), known->text, ROOM);
    memcpy(HW_NEED(hw_buf_room(&strings->full, ROOM)), known->text, ROOM);
    strings->names.size += known->name_size;
    strings->full.size += known->text_size;
    add_mnemonic(strings, known->mnemonic);
    return NULL;
}

// Passes over the relocations before an instruction, and tells whether it has one.
static bool reach_reloc(struct hw_relocs *relocs, uint64_t address, size_t size)
{
    for (; relocs->count && relocs->at->r_offset < address; relocs->count--)
        relocs->at++;
    return relocs->count && relocs->at->r_offset < address + size;
}

static hw_error *put_insn(struct hw_hash_text *strings, uint32_t offset, uint32_t size,
                          bool is_tail_call)
{
    struct hw_code func = strings->func;
    struct hw_insn_text *slot = NULL;
    uint64_t bytes = 0, address = func.address + offset;
    bool has_reloc = reach_reloc(&strings->context.relocs, address, size);
    if (!has_reloc && !is_tail_call && size <= sizeof bytes && offset + sizeof bytes <= func.size) {
        bytes = hw_load64(func.bytes + offset) << 8 * (sizeof bytes - size);
        slot = &strings->recent[hw_scatter(bytes, RECENT_BITS)];
        if (slot->bytes == bytes && slot->size == size &&
            (uint64_t)offset + slot->distance < func.size)
            return put_again(strings, slot);
    }
    if (decode(strings, offset, is_tail_call))
        return put_afresh(strings, slot, bytes);
    if (strings->unknown_insns++ == 0 || address < strings->first_unknown)
        strings->first_unknown = address;
    return NULL;
}

static int compare_ids(const void *a, const void *b)
{
    return HW_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

// The order of the mnemonics' numbers is that of their text.
static hw_error *put_mnemonics(struct hw_hash_text *strings)
{
    hw_sort_short(strings->mnemonics.at, strings->mnemonics.count, compare_ids);
    HW_EACH (id, &strings->mnemonics) {
        struct hw_string mnemonic =
            hw_llvm_string(strings->symbolizer->binary->arch->llvm->tables, *id);
        put_string(HW_NEED(hw_buf_room(&strings->loose, mnemonic.size + HW_LLVM_TEXT_PADDING)),
                   mnemonic);
        strings->loose.size += mnemonic.size;
        hw_bit_clear(strings->has_mnemonic, *id);
    }
    return NULL;
}

hw_error *hw_hash_text_block(struct hw_hash_text *strings, const struct hw_block *block)
{
    bool ends_in_jump = block->exit == HW_EXIT_JUMP || block->exit == HW_EXIT_BRANCH_JUMP;
    uint32_t end = ends_in_jump ? block->last_offset : block->offset + block->size;
    strings->full.size = strings->loose.size = strings->mnemonics.count = 0;
    HW_TRY(hw_vec_reserve(&strings->mnemonics, block->insn_count));
    for (uint32_t offset = block->offset, next; offset < end; offset = next) {
        next = (uint32_t)hw_bit_next(strings->context.cfg->starts, offset + 1, end);
        HW_TRY(put_insn(strings, offset, next - offset, block->exit == HW_EXIT_INDIRECT_TAIL_CALL));
    }
    return put_mnemonics(strings);
}

hw_error *hw_hash_text_start(struct hw_hash_text *strings, const struct hw_cfg *cfg)
{
    const struct hw_binary *binary = strings->symbolizer->binary;
    struct hw_code func = strings->func = hw_func_code(binary, cfg->func);
    hw_prefetch(func.bytes, func.size);
    hw_cfg_prefetch(cfg);
    strings->context.cfg = cfg;
    strings->context.relocs = hw_static_relocs(binary, func.address, func.address + func.size);
    strings->names.size = 0;
    if (!strings->recent)
        strings->recent = HW_NEED(calloc(1 << RECENT_BITS, sizeof *strings->recent));
    return NULL;
}

void hw_hash_text_free(struct hw_hash_text *strings)
{
    hw_buf_free(&strings->names);
    hw_buf_free(&strings->full);
    hw_buf_free(&strings->loose);
    hw_vec_free(&strings->mnemonics);
    free(strings->recent);
}
