// What inlining and promoting calls need. The comparison in front of a promoted call is
//
//     adrp x16, function; add x16, x16, :lo12:function; cmp POINTER, x16
//
// A linker may put code that changes x16 into any call, so no convention of a compiler's keeps that
// register. Assembly code may pass something in it, so a function that ever names it is left alone.
#include "rewrite/aarch64/aarch64.h"

static bool may_name_sp(uint32_t word)
{
    bool takes_sp = a64_bits(word, 24, 5) == 0x11 || a64_bits(word, 21, 8) == 0x59; // add, sub
    bool may_set_sp = (takes_sp || a64_bits(word, 23, 6) == 0x24) && !a64_bits(word, 29, 1);
    return ((takes_sp || a64_is_access(word)) && a64_rn(word) == A64_SP) ||
           ((may_set_sp || word >> 23 == 0x164) && a64_rd(word) == A64_SP); // orr
}

// The return address is in x30, which an inlined call leaves as the caller has it.
enum hw_frame_use hw_a64_frame_use(struct hw_code code)
{
    uint32_t word = a64_word(code, 0);
    struct hw_a64_effects effects = hw_a64_effects_of(word);
    if (word == A64_RET)
        return HW_FRAME_RETURN;
    if (word == A64_BTI_C)
        return HW_FRAME_LANDING;
    bool reads_thread = (word & ~31u) == 0xd53bd040; // mrs xN, tpidr_el0
    bool is_special = (a64_bits(word, 26, 3) == 5 && !reads_thread) || a64_bits(word, 27, 2) == 0 ||
                      a64_is_adr(word) || a64_is_literal_load(word); // the second: traps, and SVE
    return is_special || may_name_sp(word) || a64_rd(word) == A64_LINK ||
                   (effects.reads | effects.writes) >> A64_LINK & 1
               ? HW_FRAME_USED
               : HW_FRAME_UNUSED;
}

bool hw_a64_may_guard(HW_UNUSED const struct hw_binary *binary, const struct hw_body *body)
{
    HW_EACH (op, &body->ops) {
        uint32_t word = a64_word(body->code, op->offset);
        struct hw_a64_effects effects = hw_a64_effects_of(word);
        if ((effects.reads | effects.writes) >> A64_IP0 & 1 && a64_bits(word, 22, 10) != 0x354)
            return false; // those are hints and other system instructions
    }
    return true;
}

// A TLS descriptor's function keeps every register, and is called after `add x0, x0, #low`.
bool hw_a64_make_guard(HW_UNUSED const struct hw_binary *binary, const struct hw_body *body,
                       struct hw_ir_insn *guard, struct hw_ir_insn *branch)
{
    const struct hw_op *call = hw_op_at(body, body->code.address + guard->origin);
    uint32_t before = call == body->ops.at ? 0 : a64_word(body->code, call[-1].offset);
    if ((a64_word(body->code, call->offset) & 0xfffffc1f) != A64_BLR ||
        (before & 0xffc003ff) == 0x91000000)
        return false;
    guard->size = 3 * A64_SIZE;
    branch->condition = 1; // see a64_with_condition()
    return true;
}

void hw_a64_encode_guard(const struct hw_move *move, struct a64_writer *writer)
{
    a64_put_address(writer, A64_IP0, move->destination);
    a64_put(writer, 0xeb00001f | A64_IP0 << 16 | a64_rn(hw_load32(move->bytes)) << 5);
}
