// Branches, conditions and the stack.
#include "arch/x86/emulator/flags.h"

static bool holds(struct hw_emulator *emu, unsigned code)
{
    return hw_condition_holds(code, hw_get_flags(emu, hw_tested_flags(code)));
}

static uint64_t branch_target(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0];
    return hw_get(emu, target) + (target->kind == HW_IMMEDIATE ? emu->cpu.registers[HW_RIP] : 0);
}

static void branch(struct hw_emulator *emu, bool is_taken, uint64_t target)
{
    if (emu->tainted)
        hw_halt(emu, HW_HALT_UNKNOWN);
    emu->jumped = is_taken;
    if (is_taken)
        emu->cpu.registers[HW_RIP] = target;
}

static void jump(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    branch(emu, true, branch_target(emu, op));
}

static void jump_if(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    branch(emu, holds(emu, op->variant), branch_target(emu, op));
}

static void jump_if_no_count(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    branch(emu, !hw_get(emu, HW_REGISTER(HW_RCX, op->variant)), branch_target(emu, op));
}

static void set_if(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put(emu, &op->operands[0], holds(emu, op->variant));
}

static void move_if(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put(emu, &op->operands[0], hw_get(emu, &op->operands[holds(emu, op->variant)]));
}

static struct hw_operand stack_top(unsigned size)
{
    return (struct hw_operand){
        .kind = HW_IN_MEMORY, .size = size, .reg = HW_RSP, .index = HW_ZERO, .segment = HW_ZERO};
}

static void push_value(struct hw_emulator *emu, uint64_t value, unsigned size)
{
    struct hw_operand top = stack_top(size);
    emu->cpu.registers[HW_RSP] -= size;
    hw_put(emu, &top, value);
}

static uint64_t pop_value(struct hw_emulator *emu, unsigned size)
{
    struct hw_operand top = stack_top(size);
    uint64_t value = hw_get(emu, &top);
    emu->cpu.registers[HW_RSP] += size;
    return value;
}

static void push(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    push_value(emu, hw_get(emu, &op->operands[0]), op->size);
}

static void pop(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put(emu, &op->operands[0], pop_value(emu, op->size));
}

static void leave(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put(emu, HW_REGISTER(HW_RSP, 8), hw_get(emu, HW_REGISTER(HW_RBP, 8)));
    hw_put(emu, HW_REGISTER(HW_RBP, op->size), pop_value(emu, op->size));
}

static void call(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t next = emu->cpu.registers[HW_RIP];
    jump(emu, op);
    push_value(emu, next, 8);
}

static void return_to_caller(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    branch(emu, true, pop_value(emu, 8));
    if (op->count)
        emu->cpu.registers[HW_RSP] += op->operands[0].value;
}

static void set_carry(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put_flags(emu, HW_CF, HW_CF * op->variant);
}

static void flip_carry(struct hw_emulator *emu, HW_UNUSED const struct hw_emu_op *op)
{
    hw_put_flags(emu, HW_CF, ~hw_get_flags(emu, HW_CF));
}

static void set_direction(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put_flags(emu, HW_DF, HW_DF * op->variant);
}

// clang-format off
#define CONDITION(name, code) \
    HW_RULE(J##name, jump_if, code), HW_RULE(SET##name, set_if, code), HW_RULE(CMOV##name, move_if, code)
#define CONDITIONS(name, test) CONDITION(name, 2 * (test)), CONDITION(N##name, 2 * (test) + 1)
// clang-format on

const struct hw_rule hw_control_rules[] = {
    CONDITIONS(O, HW_OVERFLOW),
    CONDITIONS(B, HW_BELOW),
    CONDITIONS(Z, HW_EQUAL),
    CONDITIONS(BE, HW_BELOW_OR_EQUAL),
    CONDITIONS(S, HW_SIGN),
    CONDITIONS(P, HW_PARITY),
    CONDITIONS(L, HW_LESS),
    CONDITIONS(LE, HW_LESS_OR_EQUAL),
    HW_RULE(JMP, jump),
    HW_RULE(JECXZ, jump_if_no_count, 4),
    HW_RULE(JRCXZ, jump_if_no_count, 8),
    HW_RULE(CALL, call),
    HW_RULE(RET, return_to_caller),
    HW_RULE(PUSH, push),
    HW_RULE(POP, pop),
    HW_RULE(LEAVE, leave),
    HW_RULE(CLC, set_carry, false),
    HW_RULE(STC, set_carry, true),
    HW_RULE(CMC, flip_carry),
    HW_RULE(CLD, set_direction, false),
    HW_RULE(STD, set_direction, true),
    {0},
};
