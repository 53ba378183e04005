// Moves, sums, logic, products and quotients of the general registers.
#include "arch/x86/emulator/flags.h"

static void move(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put(emu, &op->operands[0], hw_get(emu, &op->operands[1]));
}

static void move_signed(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *source = &op->operands[1];
    hw_put(emu, &op->operands[0], hw_signed(hw_get(emu, source), source->size));
}

static void load_address(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *source = &op->operands[1];
    emu->tainted = (emu->cpu.unknown[source->reg] | emu->cpu.unknown[source->index]) != 0;
    hw_put(emu, &op->operands[0], hw_offset(emu, source));
}

static void widen_accumulator(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned half = op->size / 2;
    hw_put(emu, HW_REGISTER(HW_RAX, op->size),
           hw_signed(hw_get(emu, HW_REGISTER(HW_RAX, half)), half));
}

static void spread_sign(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    bool is_negative = hw_sign(hw_get(emu, HW_REGISTER(HW_RAX, op->size)), op->size);
    hw_put(emu, HW_REGISTER(HW_RDX, op->size), is_negative ? UINT64_MAX : 0);
}

static uint64_t add(struct hw_emulator *emu, uint64_t a, uint64_t b, bool carry, unsigned size,
                    uint32_t flags)
{
    uint64_t sum = a + b + carry;
    hw_put_flags(emu, flags, hw_result_flags(sum, size) | hw_carry_flags(a, b, sum, size));
    return sum;
}

static uint64_t subtract(struct hw_emulator *emu, uint64_t a, uint64_t b, bool borrow,
                         unsigned size, uint32_t flags)
{
    uint64_t rest = a - b - borrow;
    hw_put_flags(emu, flags, hw_result_flags(rest, size) | hw_borrow_flags(a, b, rest, size));
    return rest;
}

enum { PLAIN, WITH_CARRY, FLAGS_ONLY };

static void addition(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0];
    uint64_t a = hw_get(emu, target), b = hw_get(emu, &op->operands[1]);
    bool carry = op->variant == WITH_CARRY && hw_get_flags(emu, HW_CF);
    hw_put(emu, target, add(emu, a, b, carry, target->size, HW_STATUS_FLAGS));
}

static void subtraction(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0], *source = &op->operands[1];
    bool cancels = hw_is_same_register(target, source);
    uint64_t a = cancels ? 0 : hw_get(emu, target), b = cancels ? 0 : hw_get(emu, source);
    bool borrow = op->variant == WITH_CARRY && hw_get_flags(emu, HW_CF);
    uint64_t rest = subtract(emu, a, b, borrow, target->size, HW_STATUS_FLAGS);
    if (op->variant != FLAGS_ONLY)
        hw_put(emu, target, rest);
}

// ADCX and ADOX, whose carry is the flag with the bit number in the variant.
static void add_in_chain(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint32_t flag = 1U << op->variant;
    unsigned __int128 sum = hw_get(emu, &op->operands[0]);
    sum += hw_get(emu, &op->operands[1]);
    sum += hw_get_flags(emu, flag) != 0;
    hw_put_flags(emu, flag, sum >> 8 * op->size ? flag : 0);
    hw_put(emu, &op->operands[0], (uint64_t)sum);
}

enum { AND, TEST, OR, XOR };

static void logic(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0], *source = &op->operands[1];
    uint64_t result = 0;
    if (op->variant != XOR || !hw_is_same_register(target, source)) {
        uint64_t a = hw_get(emu, target), b = hw_get(emu, source);
        result = op->variant == XOR ? a ^ b : op->variant == OR ? a | b : a & b;
    }
    hw_put_flags(emu, HW_STATUS_FLAGS, hw_result_flags(result, target->size));
    if (op->variant != TEST)
        hw_put(emu, target, result);
}

enum { INCREMENT, DECREMENT, NEGATE, INVERT };

static void unary(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0];
    uint64_t value = hw_get(emu, target);
    if (op->variant == INCREMENT)
        value = add(emu, value, 1, false, target->size, HW_STATUS_FLAGS & ~HW_CF);
    else if (op->variant == DECREMENT)
        value = subtract(emu, value, 1, false, target->size, HW_STATUS_FLAGS & ~HW_CF);
    else if (op->variant == NEGATE)
        value = subtract(emu, 0, value, false, target->size, HW_STATUS_FLAGS);
    else
        value = ~value;
    hw_put(emu, target, value);
}

enum { EXCHANGE, EXCHANGE_AND_ADD };

static void exchange(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *first = &op->operands[0], *second = &op->operands[1];
    uint64_t a = hw_get(emu, first), b = hw_get(emu, second);
    if (op->variant == EXCHANGE_AND_ADD)
        b = add(emu, a, b, false, first->size, HW_STATUS_FLAGS);
    if (first->kind == HW_IN_MEMORY) { // before the register changes, which the address may use
        hw_put(emu, first, b);
        hw_put(emu, second, a);
    } else {
        hw_put(emu, second, a);
        hw_put(emu, first, b);
    }
}

static void compare_and_exchange(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0], *rax = HW_REGISTER(HW_RAX, target->size);
    uint64_t expected = hw_get(emu, rax), found = hw_get(emu, target);
    if (emu->tainted)
        hw_halt(emu, HW_HALT_UNKNOWN);
    subtract(emu, expected, found, false, target->size, HW_STATUS_FLAGS);
    if (expected == found)
        hw_put(emu, target, hw_get(emu, &op->operands[1]));
    else
        hw_put(emu, rax, found);
}

// The same for two words, in RDX and RAX, and RCX and RBX.
static void compare_and_exchange_pair(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_operand low = op->operands[0], high = low;
    unsigned size = high.size = low.size /= 2;
    high.value += size;
    uint64_t found[] = {hw_get(emu, &low), hw_get(emu, &high)};
    bool is_equal = found[0] == hw_get(emu, HW_REGISTER(HW_RAX, size));
    is_equal &= found[1] == hw_get(emu, HW_REGISTER(HW_RDX, size));
    if (emu->tainted)
        hw_halt(emu, HW_HALT_UNKNOWN);
    hw_put_flags(emu, HW_ZF, HW_ZF * is_equal);
    if (is_equal) {
        hw_put(emu, &low, hw_get(emu, HW_REGISTER(HW_RBX, size)));
        hw_put(emu, &high, hw_get(emu, HW_REGISTER(HW_RCX, size)));
    } else {
        hw_put(emu, HW_REGISTER(HW_RAX, size), found[0]);
        hw_put(emu, HW_REGISTER(HW_RDX, size), found[1]);
    }
}

enum { UNSIGNED, SIGNED };

// The upper half of a double-width product or dividend.
static struct hw_operand upper_half(unsigned size)
{
    return (struct hw_operand){.size = size, .reg = size == 1 ? HW_RAX : HW_RDX, .byte = size == 1};
}

static void multiply(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned size = op->operands[0].size;
    const struct hw_operand *rax = HW_REGISTER(HW_RAX, size), upper = upper_half(size);
    uint64_t a = hw_get(emu, op->count == 1 ? rax : hw_left(op)), b = hw_get(emu, hw_right(op));
    unsigned __int128 product = (unsigned __int128)a * b;
    bool overflows = product >> 8 * size != 0;
    if (op->variant == SIGNED) {
        product = (__int128)hw_signed(a, size) * hw_signed(b, size);
        overflows = (__int128)product != hw_signed((uint64_t)product, size);
    }
    hw_put_flags(emu, HW_CF | HW_OF, overflows ? HW_CF | HW_OF : 0);
    hw_put(emu, op->count == 1 ? rax : &op->operands[0], (uint64_t)product);
    if (op->count == 1)
        hw_put(emu, &upper, (uint64_t)(product >> 8 * size));
}

static void multiply_without_flags(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned size = op->operands[0].size;
    unsigned __int128 product = hw_get(emu, HW_REGISTER(HW_RDX, size));
    product *= hw_get(emu, &op->operands[2]);
    hw_put(emu, &op->operands[1], (uint64_t)product);
    hw_put(emu, &op->operands[0], (uint64_t)(product >> 8 * size));
}

// Divides magnitudes, which cannot overflow, and then restores the signs.
static void divide(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned size = op->operands[0].size;
    const struct hw_operand *rax = HW_REGISTER(HW_RAX, size), upper = upper_half(size);
    uint64_t high = hw_get(emu, &upper), divisor = hw_get(emu, &op->operands[0]);
    bool negative_dividend = op->variant == SIGNED && hw_sign(high, size);
    bool negative_divisor = op->variant == SIGNED && hw_sign(divisor, size);
    bool negative = negative_dividend != negative_divisor;
    unsigned __int128 dividend = negative_dividend ? (uint64_t)hw_signed(high, size) : high;
    dividend = dividend << 8 * size | hw_get(emu, rax);
    if (negative_dividend)
        dividend = -(dividend | (size < 8 ? ~(unsigned __int128)hw_ones(16 * size) : 0));
    if (negative_divisor)
        divisor = hw_unsigned(-divisor, size);
    uint64_t most = op->variant == SIGNED ? hw_ones(8 * size - 1) + negative : hw_ones(8 * size);
    if (!emu->tainted && (!divisor || dividend / divisor > most))
        hw_halt(emu, HW_HALT_FAULT);
    uint64_t quotient = divisor ? (uint64_t)(dividend / divisor) : 0;
    uint64_t remainder = (uint64_t)dividend - quotient * divisor;
    hw_put(emu, rax, negative ? -quotient : quotient);
    hw_put(emu, &upper, negative_dividend ? -remainder : remainder);
}

const struct hw_rule hw_arithmetic_rules[] = {
    HW_RULE(MOV, move),
    HW_RULE(MOVZX, move),
    HW_RULE(MOVNTI, move),
    HW_RULE(MOVSX, move_signed),
    HW_RULE(MOVSXD, move_signed),
    HW_RULE(LEA, load_address),
    HW_RULE(CBW, widen_accumulator),
    HW_RULE(CWDE, widen_accumulator),
    HW_RULE(CDQE, widen_accumulator),
    HW_RULE(CWD, spread_sign),
    HW_RULE(CDQ, spread_sign),
    HW_RULE(CQO, spread_sign),
    HW_RULE(ADD, addition, PLAIN),
    HW_RULE(ADC, addition, WITH_CARRY),
    HW_RULE(SUB, subtraction, PLAIN),
    HW_RULE(SBB, subtraction, WITH_CARRY),
    HW_RULE(CMP, subtraction, FLAGS_ONLY),
    HW_RULE(ADCX, add_in_chain, __builtin_ctz(HW_CF)),
    HW_RULE(ADOX, add_in_chain, __builtin_ctz(HW_OF)),
    HW_RULE(AND, logic, AND),
    HW_RULE(TEST, logic, TEST),
    HW_RULE(OR, logic, OR),
    HW_RULE(XOR, logic, XOR),
    HW_RULE(INC, unary, INCREMENT),
    HW_RULE(DEC, unary, DECREMENT),
    HW_RULE(NEG, unary, NEGATE),
    HW_RULE(NOT, unary, INVERT),
    HW_RULE(XCHG, exchange, EXCHANGE),
    HW_RULE(XADD, exchange, EXCHANGE_AND_ADD),
    HW_RULE(CMPXCHG, compare_and_exchange),
    HW_RULE(CMPXCHG8B, compare_and_exchange_pair),
    HW_RULE(CMPXCHG16B, compare_and_exchange_pair),
    HW_RULE(MUL, multiply, UNSIGNED),
    HW_RULE(IMUL, multiply, SIGNED),
    HW_RULE(MULX, multiply_without_flags),
    HW_RULE(DIV, divide, UNSIGNED),
    HW_RULE(IDIV, divide, SIGNED),
    {0},
};
