// Calls and jumps that go further than 128 MiB: `adrp`, `add`, and a transfer through the register.
//
// Linkers use x16 for that. But within a function it may be in use, and assembly code keeps values
// in it across calls. So a call goes through x30, which it overwrites anyway, and a jump through a
// register that the code at its target is seen to overwrite.
#include "elf/file.h"
#include "rewrite/aarch64/aarch64.h"

enum { GUARDS_BRANCHES = 1, GUARDS_RETURNS = 4 }; // BTI, and the guarded control stack

// Unwinders have no use for these, or have another copy of one that is about to be overwritten.
enum { TEMPORARIES = (2 << A64_IP1) - 1, LINK = 1 << A64_LINK, VENEER_PAIR = 3 << A64_IP0 };

static uint32_t protections(const struct hw_binary *binary)
{
    return hw_elf_property(binary->elf, GNU_PROPERTY_AARCH64_FEATURE_1_AND);
}

static bool needs_landings(const struct hw_binary *binary)
{
    return protections(binary) & GUARDS_BRANCHES;
}

// Traps, SVE, system calls, atomic and memory operations may read registers that they do not name.
static bool is_opaque(uint32_t word)
{
    return a64_bits(word, 27, 2) == 0 || word >> 24 == 0xd4 || (word & 0x3f200c00) == 0x38200000 ||
           (word & 0x3b200c00) == 0x19000400;
}

// The registers that each path from `address` writes before it reads them, within `steps`.
static uint32_t dead_at(const struct hw_binary *binary, uint64_t address, unsigned steps)
{
    uint32_t dead = 0, live = 0;
    for (uint32_t word; steps-- && !is_opaque(word = a64_word_at(binary, address));) {
        struct hw_a64_effects effects = hw_a64_effects_of(word);
        live |= effects.reads;
        dead |= effects.writes & ~live;
        if (!a64_is_transfer(word))
            address += A64_SIZE;
        else if (a64_bits(word, 26, 5) == 0x05) // b, bl
            address += (uint64_t)a64_distance(word);
        else if (word >> 24 == 0x54 || a64_bits(word, 26, 5) == 0x0d) // b.cond, cbz, tbz
            return dead | (~live & dead_at(binary, address + A64_SIZE, steps / 2) &
                           dead_at(binary, address + (uint64_t)a64_distance(word), steps / 2));
        else
            break;
    }
    return dead;
}

static uint32_t free_at(const struct hw_binary *binary, uint64_t address)
{
    enum { STEPS = 48 };
    return dead_at(binary, address, STEPS) & (TEMPORARIES | LINK);
}

static bool go_through(struct hw_ir_insn *insn, uint32_t registers, uint8_t recipe)
{
    if (!registers)
        return false;
    insn->field = (uint8_t)(31 - __builtin_clz(registers & TEMPORARIES ?: LINK));
    insn->recipe = recipe;
    insn->is_far = true;
    return true;
}

// The registers through which `br` may go to `address`.
static uint32_t accepted_at(const struct hw_binary *binary, uint64_t address)
{
    uint32_t word = a64_word_at(binary, address);
    if (!needs_landings(binary) || word == A64_BTI_J || word == A64_BTI_JC)
        return UINT32_MAX;
    return a64_is_landing(word) && word != A64_BTI ? VENEER_PAIR : 0;
}

// BTI lets `ret` go anywhere. It is mispredicted, but what has not been copied is mostly cold.
static bool lengthen(const struct hw_binary *binary, struct hw_ir_insn *insn)
{
    uint32_t accepted = accepted_at(binary, insn->target);
    if (insn->form == HW_IR_CALL)
        return accepted &&
               (!needs_landings(binary) || a64_word_at(binary, insn->target) != A64_BTI_J) &&
               go_through(insn, LINK, HW_A64_AS_USUAL);
    uint32_t registers = free_at(binary, insn->target) | (insn->follows_call ? LINK : 0);
    return go_through(insn, registers & accepted, HW_A64_AS_USUAL) ||
           (!(protections(binary) & GUARDS_RETURNS) && go_through(insn, registers, HW_A64_RETURN));
}

static bool follows_exclusive_load(const struct hw_binary *binary, uint64_t address)
{
    for (uint64_t back = A64_SIZE; back < A64_EXCLUSIVE_SPAN; back += A64_SIZE) {
        uint32_t word = a64_word_at(binary, address - back);
        if (a64_is_exclusive(word) || a64_is_transfer(word))
            return a64_is_exclusive(word) && a64_bits(word, 22, 1);
    }
    return false;
}

// Tracers patch nops.
static bool make_detour(const struct hw_binary *binary, uint64_t address, struct hw_ir_insn *jump)
{
    for (uint64_t at = address; at < address + HW_A64_FAR_SIZE; at += A64_SIZE)
        if (a64_word_at(binary, at) == A64_NOP || a64_is_landing(a64_word_at(binary, at)))
            return false;
    return go_through(jump, free_at(binary, address), HW_A64_AS_USUAL) &&
           !follows_exclusive_load(binary, address);
}

// lld gives position-dependent code the second form.
static uint64_t veneer_target(const struct hw_binary *binary, uint64_t address)
{
    enum { LOAD_NEXT_BUT_ONE = 0x58000040 | A64_IP0 };
    const uint32_t jump = A64_BR | A64_IP0 << 5;
    struct hw_code code = hw_binary_bytes(binary, address);
    uint32_t first = a64_word(code, 0), second = a64_word(code, A64_SIZE);
    if (a64_is_adrp(first) && a64_rd(first) == A64_IP0 && a64_is_add_low(second) &&
        a64_rd(second) == A64_IP0 && a64_rn(second) == A64_IP0 && a64_word(code, 8) == jump)
        return a64_operand(first, address) + a64_low_offset(second);
    return first == LOAD_NEXT_BUT_ONE && second == jump && code.size >= 16 && !binary->is_pic &&
                   !(hw_section_at(binary, address)->header->sh_flags & SHF_WRITE)
               ? hw_load64(code.bytes + 8)
               : 0;
}

void hw_a64_encode_far(const struct hw_ir_insn *insn, uint64_t target, struct a64_writer *writer)
{
    uint32_t transfer = insn->form == HW_IR_CALL        ? A64_BLR
                        : insn->recipe == HW_A64_RETURN ? A64_RET_THROUGH
                                                        : A64_BR;
    a64_put_address(writer, insn->field, target);
    a64_put(writer, transfer | (uint32_t)insn->field << 5);
}

// The unwinder does not restore x16. It has to land on `pad` too, unless it goes there by `ret`.
void hw_a64_put_landing_pad(const struct hw_binary *binary, struct hw_buf *out, uint64_t address,
                            uint64_t pad)
{
    uint8_t code[A64_SIZE + HW_A64_FAR_SIZE];
    struct a64_writer writer = {code, address};
    struct hw_ir_insn jump = {.form = HW_IR_JUMP};
    a64_put(&writer, A64_BTI_J);
    if (llabs((int64_t)(pad - writer.address)) < a64_reach(A64_B)) {
        a64_put_transfer(&writer, A64_B, pad);
    } else {
        go_through(&jump, 1 << A64_IP0, accepted_at(binary, pad) ? HW_A64_AS_USUAL : HW_A64_RETURN);
        hw_a64_encode_far(&jump, pad, &writer);
    }
    hw_buf_put(out, code, (size_t)(writer.out - code));
}

const struct hw_far_jumps hw_a64_far_jumps = {
    .size = HW_A64_FAR_SIZE,
    .lengthen = lengthen,
    .make_detour = make_detour,
    .needs_landings = needs_landings,
    .veneer_target = veneer_target,
};
