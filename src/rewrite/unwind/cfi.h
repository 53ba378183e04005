// Call frame information as a table: for each range of code, how to find the caller's frame.
// Moved code gets the rows of its original, and the instructions for them are written afresh.
#pragma once

#include "dwarf/eh_frame.h"

// How many different ones a frame may have rules for.
enum { HW_CFI_REGISTERS = 33 };

struct hw_cfi_rule {
    // The DW_CFA_ instruction that would set the rule, or 0 if there is no rule.
    uint32_t opcode;
    // A factored offset, a register, or the place in .eh_frame of an expression with its length.
    int32_t operand;
};

struct hw_cfi_row {
    uint32_t offset; // from the start of the FDE; the row holds until the next one
    uint32_t args_size;
    uint32_t cfa_register;
    int32_t cfa_offset;
    uint32_t cfa_expression; // its place, or 0
    bool is_signed;          // AArch64's return address, by pointer authentication
    struct hw_cfi_rule rules[HW_CFI_REGISTERS]; // for the table's `registers`
};

// A zeroed table is empty.
struct hw_cfi {
    const uint8_t *section;
    uint32_t code_alignment;
    uint32_t register_count, registers[HW_CFI_REGISTERS];
    struct hw_cfi_row initial; // what the CIE sets up
    HW_VEC(struct hw_cfi_row) rows, remembered;
};

// Replaces the contents of `cfi`. It has no rows if the frame is malformed or bound to its address.
hw_error *hw_cfi_read(struct hw_cfi *cfi, const struct hw_frame *frame);
void hw_cfi_free(struct hw_cfi *cfi);

const struct hw_cfi_row *hw_cfi_row_at(const struct hw_cfi *cfi, uint32_t offset);

// The same, and quicker if that is `hint`, a row of `cfi` or NULL.
static inline const struct hw_cfi_row *
hw_cfi_row_near(const struct hw_cfi *cfi, const struct hw_cfi_row *hint, uint32_t offset)
{
    bool holds = hint && hint->offset <= offset &&
                 (hint == hw_vec_last(&cfi->rows) || offset < hint[1].offset);
    return holds ? hint : hw_cfi_row_at(cfi, offset);
}

// `row` while the register `stack_pointer` is `depth` bytes lower. The result may be `scratch`.
static inline const struct hw_cfi_row *hw_cfi_deepen(const struct hw_cfi_row *row,
                                                     uint32_t stack_pointer, uint8_t depth,
                                                     struct hw_cfi_row *scratch)
{
    if (depth == 0 || row->cfa_expression || row->cfa_register != stack_pointer)
        return row;
    *scratch = *row;
    scratch->cfa_offset += depth;
    return scratch;
}

// Whether two rows, each of its own table, unwind alike.
bool hw_cfi_rows_agree(const struct hw_cfi *a, const struct hw_cfi_row *a_row,
                       const struct hw_cfi *b, const struct hw_cfi_row *b_row);

// Appends the instructions that move on by `distance` bytes, and there turn one row into another.
void hw_cfi_put_change(struct hw_buf *out, const struct hw_cfi *cfi, uint32_t distance,
                       const struct hw_cfi_row *from, const struct hw_cfi_row *to);
