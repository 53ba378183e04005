// MOVS, STOS, LODS, CMPS and SCAS. As on the CPU, a repeated one does a part of its work and is
// then executed again, so a long copy uses up a burst as it uses up time.
#include "arch/x86/emulator/access.h"

// How many elements to handle in this step.
static uint64_t part_size(struct hw_emulator *emu, const struct hw_emu_op *op, uint64_t most)
{
    hw_get_flags(emu, HW_DF);
    uint64_t left = op->repeats ? hw_get(emu, HW_REGISTER(HW_RCX, 8)) : 1;
    if (emu->tainted)
        hw_halt(emu, HW_HALT_UNKNOWN);
    return HW_MIN(left, most);
}

static void advance(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    HW_EACH_OF (operand, op->operands, op->count)
        if (operand->kind == HW_IN_MEMORY)
            emu->cpu.registers[operand->reg] += emu->cpu.flags & HW_DF ? -op->size : op->size;
    if (op->repeats)
        emu->cpu.registers[HW_RCX]--;
}

static void repeat_if_left(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    if (op->repeats && emu->cpu.registers[HW_RCX])
        emu->cpu.registers[HW_RIP] -= op->length;
}

static void copy(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    enum { ELEMENTS_PER_STEP = 8 };
    for (uint64_t left = part_size(emu, op, ELEMENTS_PER_STEP); left; left--) {
        emu->tainted = false;
        hw_put(emu, &op->operands[0], hw_get(emu, &op->operands[1]));
        advance(emu, op);
    }
    repeat_if_left(emu, op);
}

// Of the flags, only ZF is modelled.
static void compare(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    if (!part_size(emu, op, 1))
        return;
    bool is_equal = hw_get(emu, &op->operands[0]) == hw_get(emu, &op->operands[1]);
    if (emu->tainted)
        hw_halt(emu, HW_HALT_UNKNOWN);
    emu->cpu.unknown_flags |= HW_STATUS_FLAGS;
    hw_put_flags(emu, HW_ZF, HW_ZF * is_equal);
    advance(emu, op);
    if (is_equal == op->repeats_while_equal)
        repeat_if_left(emu, op);
}

// clang-format off
#define EACH_SIZE(name, action) \
    HW_RULE(name##B, action), HW_RULE(name##W, action), HW_RULE(name##D, action), HW_RULE(name##Q, action)
// clang-format on

const struct hw_rule hw_string_rules[] = {
    EACH_SIZE(MOVS, copy),    EACH_SIZE(STOS, copy),    EACH_SIZE(LODS, copy),
    EACH_SIZE(CMPS, compare), EACH_SIZE(SCAS, compare), {0},
};
