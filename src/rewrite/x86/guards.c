// The comparison in front of a promoted call:
//
//     cmpq $function, POINTER             at a fixed address, or else
//
//     mov %r11, -8(%rsp)                  where the call is about to put its return address
//     lea function(%rip), %r11
//     cmp %r11, POINTER
//     mov -8(%rsp), %r11
//
// The ABI would let a call destroy %r11, but other conventions keep it or pass an argument in it,
// and nothing in a function need show that.
#include "arch/x86/operands.h"
#include "rewrite/ir.h"
#include "rewrite/x86/x86.h"

enum { NOTRACK = 0x3e, REX_W = 0x48, REX_R = 0x04, REX_XB = 0x03, MODRM_REG = 0x38 };
enum { LEA_SIZE = 7, IMMEDIATE_SIZE = 4, NOT_EQUAL = 5 };

static const uint8_t SAVE[] = {0x4c, 0x89, 0x5c, 0x24, 0xf8},
                     RESTORE[] = {0x4c, 0x8b, 0x5c, 0x24, 0xf8};

static size_t added_size(bool is_pic)
{
    return 2 + (is_pic ? sizeof SAVE + LEA_SIZE + sizeof RESTORE : IMMEDIATE_SIZE);
}

// Whether the pointer of a call is still there after %r11 has been saved and set.
static bool survives_borrowing(struct hw_code code, size_t offset)
{
    struct hw_decoded decoded;
    hw_decode_operands(code, offset, &decoded);
    const ZydisDecodedOperand *memory = hw_memory_operand(&decoded);
    if (!memory)
        return decoded.operands[0].reg.value != ZYDIS_REGISTER_R11;
    return !((hw_register_bit(memory->mem.base) | hw_register_bit(memory->mem.index)) &
             hw_register_bit(ZYDIS_REGISTER_R11)) &&
           (memory->mem.base != ZYDIS_REGISTER_RSP || memory->mem.disp.value >= 0);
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
    if (modrm == 0 || (binary->is_pic && !survives_borrowing(body->code, guard->origin)))
        return false;
    guard->recipe = binary->is_pic;
    guard->size = (uint8_t)(guard->size - modrm + added_size(binary->is_pic));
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
    size_t modrm = find_modrm(move->bytes), size = insn->size - added_size(is_pic);
    uint8_t rex = modrm > 1 && move->bytes[modrm - 2] != NOTRACK ? move->bytes[modrm - 2] : 0;
    uint64_t to = move->to + (is_pic ? sizeof SAVE + LEA_SIZE : 0); // of the comparison
    if (is_pic) {
        out = mempcpy(out, SAVE, sizeof SAVE);
        memcpy(out, (uint8_t[]){REX_W | REX_R, HW_X86_LEA, 0x1d}, 3);
        store32(out + 3, move->destination - to);
        out += LEA_SIZE;
    }
    out[0] = REX_W | (is_pic ? REX_R : 0) | (rex & REX_XB);
    out[1] = is_pic ? 0x39 : 0x81;
    memcpy(out + 2, move->bytes + modrm, size);
    out[2] = (out[2] & ~MODRM_REG) | (is_pic ? 3 : 7) << 3;
    uint64_t end = to + 2 + size + (is_pic ? 0 : IMMEDIATE_SIZE);
    if (insn->field)
        store32(out + 3, hw_load32(out + 3) + (move->from + modrm + size) - end);
    if (is_pic)
        memcpy(out + 2 + size, RESTORE, sizeof RESTORE);
    else
        store32(out + 2 + size, move->destination);
}
