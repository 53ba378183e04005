// Most operations are copied as bytes. Those that name an entry or an indexed address may change
// their size, and so the branches over them are aimed anew.
#include "dwarf/write/expression.h"

#include "base/sort.h"

#include <dwarf.h>

enum { MAX_NESTING = 4 };

// A letter for each operand. A digit is a size, and the others are:
//     u, s  LEB128                  b, B  a block after its size as a byte, or as LEB128
//     j     the distance of a jump  e     an expression after its size
//     a, c  an index of .debug_addr, for an address or a constant
//     t     a type of the unit, as LEB128, or 0
//     h, w  an entry of the unit, in 2 or 4 bytes
//     r     an entry of any unit
static const char *const operands[UINT8_MAX + 1] = {
    [DW_OP_addr] = "8",
    [DW_OP_deref] = "",
    [DW_OP_const1u... DW_OP_const1s] = "1",
    [DW_OP_const2u... DW_OP_const2s] = "2",
    [DW_OP_const4u... DW_OP_const4s] = "4",
    [DW_OP_const8u... DW_OP_const8s] = "8",
    [DW_OP_constu] = "u",
    [DW_OP_consts] = "s",
    [DW_OP_dup... DW_OP_over] = "",
    [DW_OP_pick] = "1",
    [DW_OP_swap... DW_OP_plus] = "",
    [DW_OP_plus_uconst] = "u",
    [DW_OP_shl... DW_OP_xor] = "",
    [DW_OP_bra] = "j",
    [DW_OP_eq... DW_OP_ne] = "",
    [DW_OP_skip] = "j",
    [DW_OP_lit0... DW_OP_reg31] = "",
    [DW_OP_breg0... DW_OP_breg31] = "s",
    [DW_OP_regx] = "u",
    [DW_OP_fbreg] = "s",
    [DW_OP_bregx] = "us",
    [DW_OP_piece] = "u",
    [DW_OP_deref_size... DW_OP_xderef_size] = "1",
    [DW_OP_nop... DW_OP_push_object_address] = "",
    [DW_OP_call2] = "h",
    [DW_OP_call4] = "w",
    [DW_OP_call_ref] = "r",
    [DW_OP_form_tls_address... DW_OP_call_frame_cfa] = "",
    [DW_OP_bit_piece] = "uu",
    [DW_OP_implicit_value] = "B",
    [DW_OP_stack_value] = "",
    [DW_OP_implicit_pointer] = "rs",
    [DW_OP_addrx] = "a",
    [DW_OP_constx] = "c",
    [DW_OP_entry_value] = "e",
    [DW_OP_const_type] = "tb",
    [DW_OP_regval_type] = "ut",
    [DW_OP_deref_type... DW_OP_xderef_type] = "1t",
    [DW_OP_convert... DW_OP_reinterpret] = "t",
    [DW_OP_GNU_push_tls_address] = "",
    [DW_OP_GNU_uninit] = "",
    [DW_OP_GNU_implicit_pointer] = "rs",
    [DW_OP_GNU_entry_value] = "e",
    [DW_OP_GNU_const_type] = "tb",
    [DW_OP_GNU_regval_type] = "ut",
    [DW_OP_GNU_deref_type] = "1t",
    [DW_OP_GNU_convert] = "t",
    [DW_OP_GNU_reinterpret] = "t",
    [DW_OP_GNU_parameter_ref] = "w",
    [DW_OP_GNU_addr_index] = "a",
    [DW_OP_GNU_const_index] = "c",
    [DW_OP_GNU_variable_value] = "r",
};

// From this offset of the old expression on, the new one's offsets differ by `shift`.
struct growth {
    uint64_t offset;
    int64_t shift;
};

struct jump {
    size_t operand;  // in the new expression
    uint64_t target; // in the old one
};

struct copy {
    struct hw_expression_copier *copier;
    struct hw_cursor old;
    struct hw_linked *out;
    unsigned nesting;
    int64_t first_shift;
    HW_VEC(struct growth) growths;
    HW_VEC(struct jump) jumps;
};

static void copy_free(struct copy *copy)
{
    hw_vec_free(&copy->growths);
    hw_vec_free(&copy->jumps);
}

static hw_error *copy_all(struct copy *copy);

static hw_error *copy_nested(struct copy *outer)
{
    HW_SCOPED(hw_linked_free) struct hw_linked out = {0};
    HW_SCOPED(copy_free)
    struct copy inner = {outer->copier, hw_cursor_take(&outer->old, hw_cursor_uleb(&outer->old)),
                         &out, outer->nesting + 1};
    inner.old.failed |= inner.nesting > MAX_NESTING;
    HW_TRY(copy_all(&inner));
    hw_buf_uleb(&outer->out->bytes, out.bytes.size);
    hw_linked_append(outer->out, &out, (struct hw_linked_mark){0}, hw_linked_end(&out));
    return NULL;
}

static uint64_t read_reference(struct copy *copy, char operand)
{
    const struct hw_unit_tables *tables = copy->copier->tables;
    if (operand == 't' || operand == 'h')
        return operand == 't' ? hw_cursor_uleb(&copy->old) : hw_cursor_u16(&copy->old);
    return operand == 'r' && (tables->offset_size == 8 || tables->version == 2)
               ? hw_cursor_u64(&copy->old)
               : hw_cursor_u32(&copy->old);
}

static bool find_old(struct copy *copy, char operand, uint64_t offset, Dwarf_Die *old)
{
    Dwarf_Die *owner = copy->copier->owner;
    if (operand != 'r')
        offset += dwarf_dieoffset(owner) - dwarf_cuoffset(owner);
    copy->old.failed |= !dwarf_offdie(dwarf_cu_getdwarf(owner->cu), offset, old);
    return !copy->old.failed;
}

static hw_error *copy_reference(struct copy *copy, char operand)
{
    const struct hw_expression_copier *copier = copy->copier;
    uint64_t offset = read_reference(copy, operand);
    if (operand == 't' && offset == 0) {
        hw_buf_putc(&copy->out->bytes, 0);
        return NULL;
    }
    Dwarf_Die old;
    if (!find_old(copy, operand, offset, &old))
        return NULL;
    struct hw_link link = {.section = HW_DEBUG_COUNT, .is_leb128 = operand == 't'};
    HW_TRY(copier->find(copier->context, &old, operand != 'r', &link.die));
    if (operand == 'r' && link.die != HW_NONE)
        link.section = HW_DEBUG_INFO;
    hw_linked_put(copy->out, link.die == HW_NONE ? offset : 0, link);
    return NULL;
}

static hw_error *copy_operand(struct copy *copy, char operand)
{
    struct hw_cursor *old = &copy->old;
    size_t start = old->offset;
    switch (operand) {
    case 'e':
        return copy_nested(copy);
    case 't':
    case 'h':
    case 'w':
    case 'r':
        return copy_reference(copy, operand);
    case 'a':
    case 'c':
        hw_buf_integer(&copy->out->bytes,
                       hw_indexed_address(copy->copier->tables, hw_cursor_uleb(old)), 8);
        return NULL;
    case 'j': {
        int16_t distance = (int16_t)hw_cursor_u16(old);
        HW_TRY(
            hw_vec_push(&copy->jumps, {copy->out->bytes.size, old->offset + (uint64_t)distance}));
        break;
    }
    case 'u':
    case 's':
        hw_cursor_uleb(old);
        break;
    case 'b':
    case 'B':
        hw_cursor_bytes(old, operand == 'b' ? hw_cursor_u8(old) : hw_cursor_uleb(old));
        break;
    default:
        hw_cursor_bytes(old, (uint64_t)(operand - '0'));
    }
    hw_buf_put(&copy->out->bytes, old->data + start, old->offset - start);
    return NULL;
}

static void aim_jumps(struct copy *copy)
{
    HW_EACH_OF (jump, copy->jumps.at, copy->out->bytes.failed ? 0 : copy->jumps.count) {
        size_t rank = hw_rank(copy->growths.at, copy->growths.count, offset, jump->target);
        int64_t shift = rank ? copy->growths.at[rank - 1].shift : copy->first_shift;
        int64_t distance = (int64_t)(jump->target - jump->operand) + shift - 2;
        copy->old.failed |= distance != (int16_t)distance;
        memcpy(copy->out->bytes.data + jump->operand, &distance, 2);
    }
}

static uint8_t new_opcode(uint8_t old)
{
    if (operands[old][0] == 'a' || operands[old][0] == 'c')
        return operands[old][0] == 'a' ? DW_OP_addr : DW_OP_const8u;
    return old == DW_OP_call2 ? DW_OP_call4 : old;
}

static hw_error *copy_operation(struct copy *copy, uint8_t opcode)
{
    hw_buf_putc(&copy->out->bytes, (char)new_opcode(opcode));
    for (const char *operand = operands[opcode]; *operand; operand++)
        HW_TRY(copy_operand(copy, *operand));
    return NULL;
}

static hw_error *put_address(struct copy *copy, struct hw_register_offset base, int64_t offset)
{
    copy->copier->is_lost |= base.number == HW_NONE;
    hw_buf_putc(&copy->out->bytes, (char)(DW_OP_breg0 + base.number));
    hw_buf_sleb(&copy->out->bytes, (int64_t)((uint64_t)base.offset + (uint64_t)offset));
    return NULL;
}

uint32_t hw_register_in(struct hw_cursor expression)
{
    uint8_t opcode = hw_cursor_u8(&expression);
    return opcode >= DW_OP_reg0 && opcode <= DW_OP_reg31 && !hw_cursor_left(&expression)
               ? (uint32_t)(opcode - DW_OP_reg0)
               : HW_NONE;
}

static hw_error *put_argument(struct copy *copy, uint8_t opcode)
{
    struct hw_expression_copier *copier = copy->copier;
    struct hw_argument argument = {HW_NONE};
    if (opcode == DW_OP_GNU_parameter_ref) {
        find_old(copy, 'w', read_reference(copy, 'w'), &argument.parameter);
    } else {
        argument.number = hw_register_in(hw_cursor_take(&copy->old, hw_cursor_uleb(&copy->old)));
    }
    size_t before = copy->out->bytes.size;
    HW_TRY(copier->lost_frame->put_argument(copier->context, argument, copy->out));
    copier->is_lost |= copy->out->bytes.size == before;
    return NULL;
}

static hw_error *copy_without_frame(struct copy *copy, uint8_t opcode)
{
    const struct hw_lost_frame *frame = copy->copier->lost_frame;
    if (opcode == DW_OP_fbreg || opcode == DW_OP_breg0 + frame->stack.number)
        return put_address(copy, opcode == DW_OP_fbreg ? frame->base : frame->stack,
                           hw_cursor_sleb(&copy->old));
    if (opcode == DW_OP_call_frame_cfa)
        return put_address(copy, (struct hw_register_offset){frame->stack.number}, 0);
    if (*operands[opcode] == 'e' || opcode == DW_OP_GNU_parameter_ref)
        return put_argument(copy, opcode);
    // The operations that name an entry lead to the variables of the function itself.
    copy->copier->is_lost |= opcode == DW_OP_reg0 + frame->stack.number ||
                             (*operands[opcode] && strchr("hwr", *operands[opcode]));
    return copy_operation(copy, opcode);
}

static hw_error *copy_all(struct copy *copy)
{
    int64_t shift = copy->first_shift = (int64_t)(copy->out->bytes.size - copy->old.offset);
    while (hw_cursor_left(&copy->old)) {
        uint8_t opcode = hw_cursor_u8(&copy->old);
        if (!operands[opcode])
            return hw_error_within(hw_die_damaged(copy->copier->owner, "has an unknown operation"),
                                   "DW_OP 0x%x", opcode);
        HW_TRY((copy->copier->lost_frame ? copy_without_frame : copy_operation)(copy, opcode));
        if (shift != (int64_t)(copy->out->bytes.size - copy->old.offset)) {
            shift = (int64_t)(copy->out->bytes.size - copy->old.offset);
            HW_TRY(hw_vec_push(&copy->growths, {copy->old.offset, shift}));
        }
    }
    aim_jumps(copy);
    return copy->old.failed ? hw_die_damaged(copy->copier->owner, "has a damaged expression")
                            : NULL;
}

hw_error *hw_expression_copy(struct hw_expression_copier *copier, struct hw_cursor old,
                             struct hw_linked *out)
{
    HW_SCOPED(copy_free) struct copy copy = {copier, old, out};
    return copy_all(&copy);
}
