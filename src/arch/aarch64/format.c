// Assembly text from the LLVM tables, in which an opcode's extra number is a second form. The
// operands of that are the pieces of the text. Instructions appear in their base form, not as
// aliases: `orr x0, xzr, x1` for a move.
#include "arch/aarch64/aarch64.h"
#include "arch/llvm.h"

// The immediate of a logical instruction is N:immr:imms, a rotated run of ones that repeats.
static uint64_t bitmask(uint32_t word, unsigned encoded)
{
    unsigned size = 1U << (31 - __builtin_clz((encoded >> 6 & 64) | (~encoded & 63) | 1));
    unsigned ones = (encoded & (size - 1)) + 1, rotation = encoded >> 6 & (size - 1);
    uint64_t mask = 0;
    for (unsigned bit = 0; bit < 64; bit++)
        mask |= (uint64_t)((bit + rotation) % size < ones) << bit;
    bool is_sve = word >> 24 == 0x05;
    return word >> 31 || is_sve ? mask : (uint32_t)mask;
}

static void put_string(struct hw_buf *text, uint32_t id)
{
    struct hw_string string = hw_llvm_string(&hw_llvm_aarch64_tables, id);
    hw_buf_put(text, string.text, string.size);
}

static void put_address(struct hw_buf *text, uint64_t address)
{
    text->size -= !text->failed; // the # that comes before any other number
    hw_buf_printf(text, "0x%" PRIx64, address);
}

static void put_piece(struct hw_code code, const struct hw_llvm_operand *piece, struct hw_buf *text)
{
    uint64_t value = (uint64_t)piece->value;
    switch (piece->role) {
    case HW_LLVM_STRING:
        put_string(text, (uint32_t)value);
        break;
    case HW_LLVM_TARGET:
        put_address(text, code.address + value);
        break;
    case HW_LLVM_PAGE:
        put_address(text, ((code.address >> 12) + value) << 12);
        break;
    case HW_LLVM_BITMASK:
        hw_buf_printf(text, "0x%" PRIx64, bitmask(hw_load32(code.bytes), (unsigned)value));
        break;
    default:
        hw_buf_printf(text, "%" PRId64, piece->value);
    }
}

void hw_aarch64_format(struct hw_code code, struct hw_buf *text)
{
    const struct hw_llvm_tables *tables = &hw_llvm_aarch64_tables;
    uint64_t word = 0;
    memcpy(&word, code.bytes, HW_MIN(code.size, 4));
    const struct hw_llvm_opcode *opcode = hw_llvm_find(tables, (uint32_t)word);
    if (!opcode || code.size < 4) {
        hw_buf_printf(text, ".inst 0x%08" PRIx64, word);
        return;
    }
    const uint16_t *syntax = &tables->forms[tables->forms[opcode->form + HW_LLVM_FORM_EXTRA]];
    struct hw_llvm_operand pieces[HW_LLVM_MAX_OPERANDS] = {0};
    size_t count = hw_llvm_read_operands(tables, syntax, &word, pieces);
    if (pieces[0].value == 0) // most leave out their mnemonic, so that many can share the rest
        pieces[0].value = opcode->mnemonic;
    HW_EACH_OF (piece, pieces, count)
        put_piece(code, piece, text);
}
