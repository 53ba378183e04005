// The comparison in front of a promoted call:
//
//     cmpq $function, POINTER                                   at a fixed address
//     lea function(%rip), %r11; cmp %r11, POINTER               else
//
// Under the ABI, no call keeps the flags or %r11 or passes anything in them. Code with conventions
// of its own may use that register, so a function that ever names it is left alone.
#include "arch/x86/operands.h"
#include "rewrite/ir.h"
#include "rewrite/x86/x86.h"

enum { NOTRACK = 0x3e, REX_W = 0x48, REX_R = 0x04, REX_XB = 0x03, MODRM_REG = 0x38 };
enum { LEA_SIZE = 7, IMMEDIATE_SIZE = 4, NOT_EQUAL = 5 };

// Only a prefix can extend the number of a register.
static bool may_name_r11(const uint8_t *bytes, size_t size)
{
    HW_EACH_OF (byte, bytes, HW_MIN(size, 4))
        if ((*byte > 0x40 && *byte <= 0x4f && *byte != REX_W) || (*byte & 0xfe) == 0xc4 ||
            *byte == 0x62)
            return true;
    return false;
}

// The function in a TLS descriptor keeps every register, and GCC relies on that even in the callers
// of the code that calls it. Other instructions may come between taking its address and the call.
static bool takes_descriptor(const struct hw_binary *binary, const struct hw_body *body,
                             const struct hw_op *op)
{
    const struct hw_section *section =
        op->kind == HW_OP_ADDRESS ? hw_section_at(binary, hw_op_target(op, body->code.address))
                                  : NULL;
    return section && hw_starts_with(section->name, ".got");
}

bool hw_x86_may_guard(const struct hw_binary *binary, const struct hw_body *body)
{
    if (!binary->is_pic)
        return true;
    if (binary->funcs.at[body->func].parent != HW_NONE) // its registers are set up elsewhere
        return false;
    HW_EACH (op, &body->ops) {
        if (takes_descriptor(binary, body, op))
            return false;
        if (hw_op_is_direct(op) || !may_name_r11(body->code.bytes + op->offset, op->size))
            continue;
        struct hw_decoded decoded;
        hw_decode_operands(body->code, op->offset, &decoded);
        const ZydisDecodedOperand *memory = hw_memory_operand(&decoded);
        uint32_t used = hw_registers_used(&decoded, (ZydisOperandActions)-1);
        if (memory)
            used |= hw_register_bit(memory->mem.base) | hw_register_bit(memory->mem.index);
        if (used & hw_register_bit(ZYDIS_REGISTER_R11))
            return false;
    }
    return true;
}

// The offset of the ModRM byte of an indirect call, or 0 if it has an unusual prefix.
static size_t find_modrm(const uint8_t *call)
{
    size_t at = call[0] == NOTRACK;
    at += (call[at] & 0xf0) == 0x40;
    return call[at] == 0xff ? at + 1 : 0;
}

bool hw_x86_make_guard(const struct hw_binary *binary, const struct hw_body *body,
                       struct hw_ir_insn *guard, struct hw_ir_insn *branch)
{
    const uint8_t *call = body->code.bytes + guard->origin;
    size_t modrm = find_modrm(call);
    if (modrm == 0)
        return false;
    guard->recipe = binary->is_pic;
    guard->size = (uint8_t)(2 + guard->size - modrm + (binary->is_pic ? LEA_SIZE : IMMEDIATE_SIZE));
    branch->condition = NOT_EQUAL;
    return true;
}

static void store32(uint8_t *out, uint64_t value)
{
    memcpy(out, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

void hw_x86_encode_guard(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out)
{
    bool is_pic = insn->recipe;
    size_t modrm = find_modrm(move->bytes),
           size = insn->size - 2 - (is_pic ? LEA_SIZE : IMMEDIATE_SIZE);
    uint8_t rex = modrm > 1 && move->bytes[modrm - 2] != NOTRACK ? move->bytes[modrm - 2] : 0;
    if (is_pic) {
        memcpy(out, (uint8_t[]){REX_W | REX_R, HW_X86_LEA, 0x1d}, 3);
        store32(out + 3, move->destination - move->to - LEA_SIZE);
        out += LEA_SIZE;
    }
    out[0] = REX_W | (is_pic ? REX_R : 0) | (rex & REX_XB);
    out[1] = is_pic ? 0x39 : 0x81;
    memcpy(out + 2, move->bytes + modrm, size);
    out[2] = (out[2] & ~MODRM_REG) | (is_pic ? 3 : 7) << 3;
    if (insn->field)
        store32(out + 3,
                hw_load32(out + 3) + (move->from + modrm + size) - (move->to + insn->size));
    if (!is_pic)
        store32(out + 2 + size, move->destination);
}
