#include "arch/x86/emulator/common.h"

#include "arch/x86/emulator/common_operands.h"
#include "arch/x86/emulator/flags.h"
#include "arch/x86/emulator/op_cache.h"

enum operation { ADD, OR, ADC, SBB, AND, SUB, XOR, CMP, TEST }; // but for TEST, as x86 counts them

// An instruction changes nothing until it is sure that it will not be declined.
enum outcome { DECLINED, DONE, JUMPED };

INLINE enum outcome move(struct operands operands)
{
    if (!operands.target.bytes)
        return DECLINED;
    store(operands.target, operands.source);
    return DONE;
}

INLINE enum outcome extend(struct cursor *at, unsigned size, unsigned source_size, bool is_signed)
{
    struct operands operands = reg_rm(at, size, source_size);
    operands.source = is_signed ? (uint64_t)hw_signed(operands.source, source_size)
                                : hw_unsigned(operands.source, source_size);
    return move(operands);
}

INLINE enum outcome load_address(struct cursor *at, unsigned size)
{
    struct lvalue target = peek_reg(at, size);
    return names_memory(at) ? move((struct operands){target, take_address(at, 0)}) : DECLINED;
}

INLINE void set_flags(struct cursor *at, uint32_t which, uint32_t values)
{
    struct hw_cpu *cpu = &at->emu->cpu;
    cpu->flags = (cpu->flags & ~which) | (values & which);
    cpu->unknown_flags &= ~which;
}

INLINE enum outcome compute(struct cursor *at, enum operation operation, struct operands operands)
{
    if (!operands.target.bytes || operation == ADC || operation == SBB)
        return DECLINED;
    uint64_t a = hw_load64(operands.target.bytes), b = operands.source, result;
    unsigned size = operands.target.size, flags = 0;
    if (operation == CMP || operation == SUB) {
        result = a - b;
        flags = hw_borrow_flags(a, b, result, size);
    } else if (operation == ADD) {
        result = a + b;
        flags = hw_carry_flags(a, b, result, size);
    } else {
        result = operation == XOR ? a ^ b : operation == OR ? a | b : a & b;
    }
    set_flags(at, HW_STATUS_FLAGS, flags | hw_result_flags(result, size));
    if (operation != CMP && operation != TEST)
        store(operands.target, result);
    return DONE;
}

INLINE enum outcome compute_with_immediate(struct cursor *at, unsigned size,
                                           unsigned immediate_size)
{
    enum operation operation = middle_field(at);
    return compute(at, operation, rm_immediate(at, size, immediate_size));
}

// INC and DEC, which leave the carry alone.
INLINE enum outcome count(struct cursor *at, unsigned size)
{
    uint64_t step = middle_field(at) ? -1 : 1;
    struct lvalue target = take_rm(at, size, 0);
    if (!target.bytes)
        return DECLINED;
    uint64_t value = hw_load64(target.bytes), result = value + step;
    set_flags(at, HW_STATUS_FLAGS & ~HW_CF,
              hw_result_flags(result, size) | hw_carry_flags(value, step, result, size));
    store(target, result);
    return DONE;
}

// The last bit is shifted out in a step of its own, to catch it as the carry.
INLINE enum outcome shift(struct cursor *at, unsigned size)
{
    enum { LEFT = 4, RIGHT = 5, RIGHT_SIGNED = 7 };
    unsigned kind = middle_field(at);
    struct operands operands = rm_immediate(at, size, 1);
    uint64_t first_step = operands.source - 1;
    if (!operands.target.bytes || first_step >= 8 * size - 1)
        return DECLINED;
    uint64_t value = hw_load64(operands.target.bytes);
    if (kind == LEFT)
        value <<= first_step;
    else if (kind == RIGHT)
        value = hw_unsigned(value, size) >> first_step;
    else if (kind == RIGHT_SIGNED)
        value = hw_signed(value, size) >> first_step;
    else
        return DECLINED;
    bool carry = kind == LEFT ? hw_sign(value, size) : value & 1;
    value = kind == LEFT    ? value << 1
            : kind == RIGHT ? value >> 1
                            : (uint64_t)((int64_t)value >> 1);
    set_flags(at, HW_STATUS_FLAGS, hw_result_flags(value, size) | HW_CF * carry);
    at->emu->cpu.unknown_flags |= HW_OF;
    store(operands.target, value);
    return DONE;
}

INLINE enum outcome push(struct cursor *at, uint64_t value)
{
    uint8_t *top = in_memory(at, registers(at)[HW_RSP] - 8);
    if (!top)
        return DECLINED;
    memcpy(top, &value, sizeof value);
    registers(at)[HW_RSP] -= 8;
    return DONE;
}

INLINE enum outcome pop(struct cursor *at, uint64_t *value)
{
    const uint8_t *top = in_memory(at, registers(at)[HW_RSP]);
    if (!top)
        return DECLINED;
    registers(at)[HW_RSP] += 8;
    *value = hw_load64(top);
    return DONE;
}

INLINE enum outcome jump(struct cursor *at, unsigned offset_size)
{
    uint64_t offset = take_signed(at, offset_size);
    at->destination = next_address(at) + offset;
    return JUMPED;
}

// The destination is set already.
INLINE enum outcome call(struct cursor *at)
{
    return push(at, next_address(at)) == DONE ? JUMPED : DECLINED;
}

INLINE enum outcome branch_indirectly(struct cursor *at)
{
    enum { CALL = 2, JUMP = 4 };
    unsigned kind = middle_field(at);
    const uint8_t *destination = kind == CALL || kind == JUMP ? take_rm(at, 8, 0).bytes : NULL;
    if (!destination)
        return DECLINED;
    at->destination = hw_load64(destination);
    return kind == CALL ? call(at) : JUMPED;
}

INLINE bool can_test(const struct cursor *at, unsigned opcode)
{
    return !(at->emu->cpu.unknown_flags & hw_tested_flags(opcode % 16));
}

INLINE bool holds(const struct cursor *at, unsigned opcode)
{
    return hw_condition_holds(opcode % 16, at->emu->cpu.flags);
}

INLINE enum outcome jump_if(struct cursor *at, unsigned opcode, unsigned offset_size)
{
    jump(at, offset_size);
    return !can_test(at, opcode) ? DECLINED : holds(at, opcode) ? JUMPED : DONE;
}

INLINE enum outcome set_if(struct cursor *at, unsigned opcode)
{
    return can_test(at, opcode) ? move((struct operands){take_rm(at, 1, 0), holds(at, opcode)})
                                : DECLINED;
}

INLINE enum outcome move_if(struct cursor *at, unsigned opcode, unsigned size)
{
    struct operands operands = reg_rm(at, size, size);
    if (!operands.target.bytes || !can_test(at, opcode))
        return DECLINED;
    store(operands.target, holds(at, opcode) ? operands.source : hw_load64(operands.target.bytes));
    return DONE;
}

INLINE enum outcome skip_operand(struct cursor *at)
{
    if (!names_memory(at))
        return DECLINED;
    take_address(at, 0);
    return DONE;
}

// Each function that has a stack protector starts and ends with `mov %fs:0x28, REG`.
INLINE enum outcome load_thread_local(struct cursor *at)
{
    const uint32_t pattern = 0x25048b48, register_bits = 0x00380000 | REX_R;
    if ((hw_load32(at->next) & ~register_bits) != pattern)
        return DECLINED;
    at->rex = *at->next;
    at->next += 2;
    struct lvalue target = peek_reg(at, 8);
    const uint8_t *source = in_memory(at, registers(at)[HW_FS_BASE] + take_address(at, 0));
    return source ? move((struct operands){target, hw_load64(source)}) : DECLINED;
}

INLINE enum outcome skip_endbr64(struct cursor *at)
{
    return hw_unsigned(take_signed(at, 3), 3) == 0xfa1e0f ? DONE : DECLINED;
}

// clang-format off
#define ARITHMETIC(op) \
    case 8 * (op) + 0: return compute(at, op, rm_reg(at, 1)); \
    case 8 * (op) + 1: return compute(at, op, rm_reg(at, size)); \
    case 8 * (op) + 2: return compute(at, op, reg_rm(at, 1, 1)); \
    case 8 * (op) + 3: return compute(at, op, reg_rm(at, size, size)); \
    case 8 * (op) + 4: return compute(at, op, register_immediate(at, HW_RAX, 1, 1)); \
    case 8 * (op) + 5: return compute(at, op, register_immediate(at, HW_RAX, size, 4))

// The opcodes after the escape byte 0x0f are counted from 0x100.
INLINE enum outcome run_opcode(struct cursor *at, unsigned opcode, unsigned size)
{
    switch (opcode) {
    ARITHMETIC(ADD); ARITHMETIC(OR); ARITHMETIC(AND); ARITHMETIC(SUB); ARITHMETIC(XOR); ARITHMETIC(CMP);
    case 0x50 ... 0x57:   return push(at, registers(at)[opcode_register(at)]);
    case 0x58 ... 0x5f:   return pop(at, &registers(at)[opcode_register(at)]);
    case 0x63:            return extend(at, size, 4, true);
    case 0x64:            return load_thread_local(at);
    case 0x80:            return compute_with_immediate(at, 1, 1);
    case 0x81:            return compute_with_immediate(at, size, 4);
    case 0x83:            return compute_with_immediate(at, size, 1);
    case 0x84:            return compute(at, TEST, rm_reg(at, 1));
    case 0x85:            return compute(at, TEST, rm_reg(at, size));
    case 0x88:            return move(rm_reg(at, 1));
    case 0x8a:            return move(reg_rm(at, 1, 1));
    case 0x8d:            return load_address(at, size);
    case 0xa8:            return compute(at, TEST, register_immediate(at, HW_RAX, 1, 1));
    case 0xa9:            return compute(at, TEST, register_immediate(at, HW_RAX, size, 4));
    case 0xb0 ... 0xb7:   return move(register_immediate(at, opcode_register(at), 1, 1));
    case 0xb8 ... 0xbf:   return move(register_immediate(at, opcode_register(at), size, size));
    case 0xc1:            return shift(at, size);
    case 0xc3:            return pop(at, &at->destination) == DONE ? JUMPED : DECLINED;
    case 0xc6:            return middle_field(at) ? DECLINED : move(rm_immediate(at, 1, 1));
    case 0xc7:            return middle_field(at) ? DECLINED : move(rm_immediate(at, size, 4));
    case 0xe8:            jump(at, 4); return call(at);
    case 0xe9:            return jump(at, 4);
    case 0xeb:            return jump(at, 1);
    case 0xf3:            return skip_endbr64(at);
    case 0xf6:            return middle_field(at) ? DECLINED : compute(at, TEST, rm_immediate(at, 1, 1));
    case 0xf7:            return middle_field(at) ? DECLINED : compute(at, TEST, rm_immediate(at, size, 4));
    case 0xff:            return middle_field(at) < 2 ? count(at, size) : branch_indirectly(at);
    case 0x11f:           return skip_operand(at);
    case 0x140 ... 0x14f: return move_if(at, opcode, size);
    case 0x190 ... 0x19f: return set_if(at, opcode);
    case 0x1b6:           return extend(at, size, 1, false);
    case 0x1b7:           return extend(at, size, 2, false);
    case 0x1be:           return extend(at, size, 1, true);
    case 0x1bf:           return extend(at, size, 2, true);
    default:              return DECLINED;
    }
}
// clang-format on

// Half of all instructions are conditional jumps and moves. They come before the switch, because a
// CPU predicts these tests better than a jump through a table.
INLINE enum outcome run_instruction(struct cursor *at)
{
    if (*at->next >> 4 == 0x7)
        return jump_if(at, *at->next++, 1);
    if ((hw_load16(at->next) & 0xf0ff) == 0x800f)
        return jump_if(at, take_signed(at, 2) >> 8, 4);
    bool has_rex = *at->next >> 4 == 0x4;
    at->rex = *at->next * has_rex;
    at->next += has_rex;
    unsigned opcode = *at->next++, size = 4 + (at->rex & REX_W) / 2;
    if (opcode == 0x89)
        return move(rm_reg(at, size));
    if (opcode == 0x8b)
        return move(reg_rm(at, size, size));
    return run_opcode(at, opcode == 0x0f ? 0x100U + *at->next++ : opcode, size);
}

// Runs up to a taken branch. Returns false if it has to stop before one.
INLINE bool run_straight(struct hw_emulator *emu)
{
    uint64_t *rip = &emu->cpu.registers[HW_RIP];
    const uint8_t *page = hw_view_word(&emu->view, *rip - *rip % HW_PAGE_SIZE);
    if (!page)
        return false;
    const uint8_t *start = page + *rip % HW_PAGE_SIZE, *last = page + HW_PAGE_SIZE - HW_FETCH_SIZE;
    struct cursor at = {emu, start, *rip - (uint64_t)start};
    for (size_t steps = emu->steps_left;; steps--, start = at.next) {
        enum outcome outcome = steps && start <= last ? run_instruction(&at) : DECLINED;
        if (outcome == DONE)
            continue;
        *rip = (uint64_t)start + at.bias;
        emu->steps_left = steps;
        if (outcome == DECLINED)
            return false;
        *emu->next_branch++ = (struct hw_taken_branch){*rip, at.destination};
        *rip = at.destination;
        emu->steps_left--;
        return true;
    }
}

void hw_run_common(struct hw_emulator *emu)
{
    static const uint8_t all_known[HW_RIP];
    if (memcmp(emu->cpu.unknown, all_known, sizeof all_known) == 0)
        while (run_straight(emu))
            continue;
}
