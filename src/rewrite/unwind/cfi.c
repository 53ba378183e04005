#include "rewrite/unwind/cfi.h"

#include "base/sort.h"

#include <dwarf.h>

enum { PRIMARY_MASK = 0xc0, NEGATE_RA_STATE = 0x2d };

struct machine {
    struct hw_cfi *cfi;
    struct hw_cursor code; // fails on whatever is not understood
    struct hw_cfi_row row;
    int64_t data_alignment;
    uint64_t pc; // the column of the return address, which on x86-64 is the instruction pointer
};

static int32_t small(struct machine *machine, int64_t value)
{
    machine->code.failed |= value <= -(1 << 30) || value >= 1 << 30;
    return machine->code.failed ? 0 : (int32_t)value;
}

static int32_t read_unsigned(struct machine *machine)
{
    uint64_t value = hw_cursor_uleb(&machine->code);
    return small(machine, (int64_t)HW_MIN(value, INT32_MAX));
}

static int32_t read_signed(struct machine *machine)
{
    return small(machine, hw_cursor_sleb(&machine->code));
}

// An expression that might read the instruction pointer would mean something else in the copy.
static int32_t read_expression(struct machine *machine)
{
    int32_t place = small(machine, (int64_t)machine->code.offset), size = read_unsigned(machine);
    const uint8_t *bytes = hw_cursor_bytes(&machine->code, (uint64_t)size);
    for (int32_t i = 0; bytes && i + 1 < size; i++)
        machine->code.failed |= (bytes[i] == DW_OP_breg0 + machine->pc && bytes[i + 1] == 0) ||
                                (bytes[i] == DW_OP_bregx && bytes[i + 1] == machine->pc);
    return place;
}

static struct hw_cfi_rule read_rule(struct machine *machine, uint8_t opcode, uint32_t slot)
{
    switch (opcode) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
        return (struct hw_cfi_rule){DW_CFA_offset_extended_sf, read_unsigned(machine)};
    case DW_CFA_val_offset:
        return (struct hw_cfi_rule){DW_CFA_val_offset_sf, read_unsigned(machine)};
    case DW_CFA_offset_extended_sf:
    case DW_CFA_val_offset_sf:
        return (struct hw_cfi_rule){opcode, read_signed(machine)};
    case DW_CFA_register:
        return (struct hw_cfi_rule){opcode, read_unsigned(machine)};
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        return (struct hw_cfi_rule){opcode, read_expression(machine)};
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        return (struct hw_cfi_rule){opcode};
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        return machine->cfi->initial.rules[slot];
    default:
        machine->code.failed = true;
        return (struct hw_cfi_rule){0};
    }
}

// The index of a register's rules, or `register_count`.
static uint32_t slot_of(const struct hw_cfi *cfi, uint32_t reg)
{
    uint32_t slot = 0;
    while (slot < cfi->register_count && cfi->registers[slot] != reg)
        slot++;
    return slot;
}

static void set_rule(struct machine *machine, uint8_t opcode, uint32_t reg)
{
    struct hw_cfi *cfi = machine->cfi;
    uint32_t slot = slot_of(cfi, reg);
    machine->code.failed |= slot == HW_CFI_REGISTERS;
    if (machine->code.failed)
        return;
    cfi->registers[slot] = reg;
    cfi->register_count = HW_MAX(cfi->register_count, slot + 1);
    machine->row.rules[slot] = read_rule(machine, opcode, slot);
}

static void set_cfa(struct machine *machine, uint8_t opcode)
{
    struct hw_cfi_row *row = &machine->row;
    if (opcode != DW_CFA_def_cfa_offset && opcode != DW_CFA_def_cfa_offset_sf) {
        row->cfa_register = (uint32_t)read_unsigned(machine);
        row->cfa_expression = 0;
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        row->cfa_offset = read_unsigned(machine);
    else if (opcode != DW_CFA_def_cfa_register)
        row->cfa_offset = small(machine, read_signed(machine) * machine->data_alignment);
    machine->code.failed |= row->cfa_offset < 0 || row->cfa_register == machine->pc;
}

static hw_error *advance(struct machine *machine, uint32_t distance)
{
    if (distance)
        HW_TRY(hw_vec_append(&machine->cfi->rows, &machine->row, 1));
    machine->row.offset = (uint32_t)small(
        machine, (int64_t)machine->row.offset + (int64_t)distance * machine->cfi->code_alignment);
    return NULL;
}

static void restore_state(struct machine *machine)
{
    struct hw_cfi_row now = machine->row;
    machine->code.failed |= machine->cfi->remembered.count == 0;
    if (machine->code.failed)
        return;
    machine->row = machine->cfi->remembered.at[--machine->cfi->remembered.count];
    machine->row.offset = now.offset;
    machine->row.args_size = now.args_size;
}

static hw_error *step(struct machine *machine)
{
    uint8_t byte = hw_cursor_u8(&machine->code), low = byte & ~PRIMARY_MASK;
    uint8_t opcode = byte & PRIMARY_MASK ? byte & PRIMARY_MASK : byte;
    switch (opcode) {
    case DW_CFA_nop:
        break;
    case DW_CFA_advance_loc:
        return advance(machine, low);
    case DW_CFA_advance_loc1:
        return advance(machine, hw_cursor_u8(&machine->code));
    case DW_CFA_advance_loc2:
        return advance(machine, hw_cursor_u16(&machine->code));
    case DW_CFA_advance_loc4:
        return advance(machine, hw_cursor_u32(&machine->code));
    case DW_CFA_remember_state:
        return hw_vec_push(&machine->cfi->remembered, machine->row);
    case DW_CFA_restore_state:
        restore_state(machine);
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        set_cfa(machine, opcode);
        break;
    case DW_CFA_def_cfa_expression:
        machine->row.cfa_expression = (uint32_t)read_expression(machine);
        break;
    case NEGATE_RA_STATE:
        machine->row.is_signed ^= true;
        break;
    case DW_CFA_GNU_args_size:
        machine->row.args_size = (uint32_t)read_unsigned(machine);
        break;
    default:
        set_rule(machine, opcode, byte & PRIMARY_MASK ? low : (uint32_t)read_unsigned(machine));
    }
    return NULL;
}

hw_error *hw_cfi_read(struct hw_cfi *cfi, const struct hw_frame *frame)
{
    enum { USUAL_ROWS = 32 };
    const struct hw_cie *cie = &frame->cie;
    *cfi = (struct hw_cfi){frame->instructions.data, (uint8_t)cie->code_alignment,
                           .rows = cfi->rows, .remembered = cfi->remembered};
    cfi->rows.count = cfi->remembered.count = 0;
    HW_TRY(hw_vec_reserve(&cfi->rows, USUAL_ROWS));
    struct machine machine = {.cfi = cfi,
                              .code = {cfi->section, cie->instructions, cie->end},
                              .pc = cie->return_register};
    machine.data_alignment = small(&machine, cie->data_alignment);
    while (hw_cursor_left(&machine.code))
        HW_TRY(step(&machine));
    bool is_usual = !machine.code.failed && cfi->rows.count == 0 &&
                    (cie->code_alignment == 1 || cie->code_alignment == 4) && !cie->is_signal_frame;

    cfi->initial = machine.row;
    machine.code = frame->instructions;
    while (hw_cursor_left(&machine.code))
        HW_TRY(step(&machine));
    HW_TRY(hw_vec_push(&cfi->rows, machine.row));
    if (!is_usual || machine.code.failed)
        cfi->rows.count = 0;
    return NULL;
}

void hw_cfi_free(struct hw_cfi *cfi)
{
    hw_vec_free(&cfi->rows);
    hw_vec_free(&cfi->remembered);
}

const struct hw_cfi_row *hw_cfi_row_at(const struct hw_cfi *cfi, uint32_t offset)
{
    return &cfi->rows.at[hw_rank(cfi->rows.at, cfi->rows.count, offset, offset) - 1];
}

// With its length, which was checked when it was read.
static size_t expression_size(const struct hw_cfi *cfi, uint32_t place)
{
    struct hw_cursor cursor = hw_cursor_over(cfi->section + place, SIZE_MAX);
    uint64_t size = hw_cursor_uleb(&cursor);
    return cursor.offset + size;
}

static bool expressions_agree(const struct hw_cfi *a, uint32_t a_place, const struct hw_cfi *b,
                              uint32_t b_place)
{
    if (!a_place || !b_place)
        return a_place == b_place;
    size_t size = expression_size(a, a_place);
    return size == expression_size(b, b_place) &&
           memcmp(a->section + a_place, b->section + b_place, size) == 0;
}

static bool has_expression(struct hw_cfi_rule rule)
{
    return rule.opcode == DW_CFA_expression || rule.opcode == DW_CFA_val_expression;
}

// Whether the second row has the same rules for the registers of the first.
static bool has_rules_of(const struct hw_cfi *a, const struct hw_cfi_row *a_row,
                         const struct hw_cfi *b, const struct hw_cfi_row *b_row)
{
    for (uint32_t slot = 0; slot < a->register_count; slot++) {
        uint32_t other = a == b ? slot : slot_of(b, a->registers[slot]);
        struct hw_cfi_rule x = a_row->rules[slot], y = other < b->register_count
                                                           ? b_row->rules[other]
                                                           : (struct hw_cfi_rule){0};
        if (x.opcode != y.opcode ||
            (has_expression(x) ? !expressions_agree(a, (uint32_t)x.operand, b, (uint32_t)y.operand)
                               : x.operand != y.operand))
            return false;
    }
    return true;
}

bool hw_cfi_rows_agree(const struct hw_cfi *a, const struct hw_cfi_row *a_row,
                       const struct hw_cfi *b, const struct hw_cfi_row *b_row)
{
    return has_rules_of(a, a_row, b, b_row) && (a == b || has_rules_of(b, b_row, a, a_row)) &&
           a_row->is_signed == b_row->is_signed && a_row->args_size == b_row->args_size &&
           expressions_agree(a, a_row->cfa_expression, b, b_row->cfa_expression) &&
           (a_row->cfa_expression ||
            (a_row->cfa_register == b_row->cfa_register && a_row->cfa_offset == b_row->cfa_offset));
}

static void put_advance(struct hw_buf *out, uint32_t distance)
{
    if (distance > UINT8_MAX) {
        hw_buf_putc(out, distance > UINT16_MAX ? DW_CFA_advance_loc4 : DW_CFA_advance_loc2);
        hw_buf_integer(out, distance, distance > UINT16_MAX ? 4 : 2);
    } else if (distance & PRIMARY_MASK) {
        hw_buf_putc(out, DW_CFA_advance_loc1);
        hw_buf_integer(out, distance, 1);
    } else if (distance) {
        hw_buf_integer(out, DW_CFA_advance_loc | distance, 1);
    }
}

static void put_with_number(struct hw_buf *out, uint32_t opcode, uint32_t number)
{
    hw_buf_integer(out, opcode, 1);
    hw_buf_uleb(out, number);
}

static void put_expression(struct hw_buf *out, const struct hw_cfi *cfi, uint32_t place)
{
    hw_buf_put(out, cfi->section + place, expression_size(cfi, place));
}

static void put_cfa(struct hw_buf *out, const struct hw_cfi *cfi, const struct hw_cfi_row *from,
                    const struct hw_cfi_row *to)
{
    if (to->cfa_expression) {
        if (to->cfa_expression != from->cfa_expression) {
            hw_buf_putc(out, DW_CFA_def_cfa_expression);
            put_expression(out, cfi, to->cfa_expression);
        }
    } else if (from->cfa_expression || to->cfa_register != from->cfa_register) {
        put_with_number(out, DW_CFA_def_cfa, to->cfa_register);
        hw_buf_uleb(out, (uint64_t)to->cfa_offset);
    } else if (to->cfa_offset != from->cfa_offset) {
        put_with_number(out, DW_CFA_def_cfa_offset, (uint32_t)to->cfa_offset);
    }
}

static void put_rule(struct hw_buf *out, const struct hw_cfi *cfi, uint32_t reg,
                     struct hw_cfi_rule rule)
{
    bool is_low = reg < 64;
    if (rule.opcode == 0) { // which only a register that the CIE leaves out can have
        if (is_low)
            hw_buf_integer(out, DW_CFA_restore | reg, 1);
        else
            put_with_number(out, DW_CFA_restore_extended, reg);
        return;
    }
    if (rule.opcode == DW_CFA_offset_extended_sf && rule.operand >= 0 && is_low) {
        put_with_number(out, DW_CFA_offset | reg, (uint32_t)rule.operand);
        return;
    }
    put_with_number(out, rule.opcode, reg);
    if (has_expression(rule))
        put_expression(out, cfi, (uint32_t)rule.operand);
    else if (rule.opcode == DW_CFA_register)
        hw_buf_uleb(out, (uint64_t)rule.operand);
    else if (rule.opcode != DW_CFA_undefined && rule.opcode != DW_CFA_same_value)
        hw_buf_sleb(out, rule.operand);
}

void hw_cfi_put_change(struct hw_buf *out, const struct hw_cfi *cfi, uint32_t distance,
                       const struct hw_cfi_row *from, const struct hw_cfi_row *to)
{
    put_advance(out, distance / cfi->code_alignment);
    put_cfa(out, cfi, from, to);
    for (uint32_t slot = 0; slot < cfi->register_count; slot++)
        if (memcmp(&from->rules[slot], &to->rules[slot], sizeof *to->rules) != 0)
            put_rule(out, cfi, cfi->registers[slot], to->rules[slot]);
    if (to->is_signed != from->is_signed)
        hw_buf_putc(out, NEGATE_RA_STATE);
    if (to->args_size != from->args_size)
        put_with_number(out, DW_CFA_GNU_args_size, to->args_size);
}
