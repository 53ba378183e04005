// SSE and AVX floating point, done in the host's own IEEE arithmetic. A result is unknown if the
// thread has changed the rounding mode, or if it is a NaN, whose payload C does not define. Traps
// are taken not to happen.
//
// Single precision goes through double: rounding twice is exact for + - * / and the square root.
#include "arch/x86/emulator/access.h"

#include <float.h>
#include <math.h>

// A variant is an operation, or the size of a conversion's source, with these flags.
enum { SCALAR = 0x80, TRUNCATING = 0x40, OPERATION = 0x3f };

// After -ffast-math the CPU takes the tiniest numbers for zero. The others are as ever.
static double unless_flushed(struct hw_emulator *emu, double value, unsigned size)
{
    emu->tainted |= emu->cpu.sse_control & HW_FLUSHING && value != 0 &&
                    fabs(value) <= (size == 4 ? FLT_MIN : DBL_MIN);
    return value;
}

static double number(struct hw_emulator *emu, const struct hw_vector *vector, unsigned index,
                     unsigned size)
{
    union {
        uint64_t bits;
        float single;
        double wide;
    } value = {hw_element(vector, index, size)};
    return unless_flushed(emu, size == 4 ? value.single : value.wide, size);
}

static void set_number(struct hw_emulator *emu, struct hw_vector *vector, unsigned index,
                       unsigned size, double value)
{
    float single = (float)unless_flushed(emu, value, size);
    memcpy(vector->bytes + index * size, size == 4 ? (void *)&single : &value, size);
    emu->tainted |= isnan(value) != 0;
}

static unsigned element_count(const struct hw_emu_op *op)
{
    return op->variant & SCALAR ? 1 : op->operands[0].size / op->element;
}

static struct hw_vector get_numbers(struct hw_emulator *emu, const struct hw_operand *operand,
                                    unsigned size)
{
    emu->tainted |= (emu->cpu.sse_control & HW_ROUNDING) != 0;
    return hw_get_vector(emu, operand, size);
}

// A scalar result takes its other elements from `rest`.
static void put_numbers(struct hw_emulator *emu, const struct hw_emu_op *op,
                        const struct hw_vector *numbers, const struct hw_operand *rest)
{
    struct hw_vector result = *numbers;
    if (op->variant & SCALAR) {
        result = hw_peek_vector(emu, rest);
        memcpy(result.bytes, numbers->bytes, op->element);
        result.unknown &= ~hw_ones(op->element);
    }
    hw_put_vector(emu, op, &result);
}

enum operation { ADD, SUBTRACT, MULTIPLY, DIVIDE, MIN, MAX, COMPARE, ROOT, ROUND };

static double rounded(double value, unsigned mode)
{
    static double (*const functions[])(double) = {nearbyint, floor, ceil, trunc};
    return functions[mode & 4 ? 0 : mode & 3](value);
}

static double apply(enum operation operation, double a, double b, uint8_t selector)
{
    // clang-format off
    switch (operation) {
    case ADD:      return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE:   return a / b;
    case MIN:      return a < b ? a : b;
    case MAX:      return a > b ? a : b;
    case ROOT:     return sqrt(b);
    default:       return rounded(b, selector);
    }
    // clang-format on
}

enum relation { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

static enum relation relate(double a, double b)
{
    return a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED;
}

// Bit 2 of a predicate negates it, and bit 3, which SSE lacks, flips its answer for a NaN.
static bool satisfies(enum relation relation, const struct hw_emu_op *op)
{
    static const uint8_t accepted[] = {EQUAL, LESS, LESS | EQUAL, UNORDERED};
    unsigned flipped = op->clears_upper && op->selector & 8 ? UNORDERED : 0;
    bool holds = (accepted[op->selector & 3] ^ flipped) & relation;
    return op->selector & 4 ? !holds : holds;
}

static void each_number(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned size = op->element, count = element_count(op), operation = op->variant & OPERATION;
    struct hw_vector b = get_numbers(emu, hw_right(op), count * size), result = {0};
    struct hw_vector a = operation < ROOT ? get_numbers(emu, hw_left(op), count * size) : b;
    for (unsigned i = 0; i < count; i++) {
        double x = number(emu, &a, i, size), y = number(emu, &b, i, size);
        if (operation == COMPARE)
            hw_set_element(&result, i, size, satisfies(relate(x, y), op) ? UINT64_MAX : 0);
        else
            set_number(emu, &result, i, size, apply(operation, x, y, op->selector));
    }
    put_numbers(emu, op, &result, hw_left(op));
}

static void compare_to_flags(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    static const uint8_t flags[] = {
        [LESS] = HW_CF, [EQUAL] = HW_ZF, [GREATER] = 0, [UNORDERED] = HW_CF | HW_ZF | HW_PF};
    struct hw_vector a = get_numbers(emu, hw_left(op), op->element);
    struct hw_vector b = get_numbers(emu, hw_right(op), op->element);
    hw_put_flags(emu, HW_STATUS_FLAGS,
                 flags[relate(number(emu, &a, 0, op->element), number(emu, &b, 0, op->element))]);
}

// The digits of a mnemonic say which operands are the factors and which the addend.
enum { ORDER_132, ORDER_213, ORDER_231, ORDER = 3, NEGATE_PRODUCT = 4, NEGATE_ADDEND = 8 };

static void multiply_and_add(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    static const uint8_t orders[][3] = {{0, 2, 1}, {1, 0, 2}, {1, 2, 0}};
    unsigned size = op->element, count = element_count(op);
    struct hw_vector terms[3], result = {0};
    for (unsigned i = 0; i < 3; i++)
        terms[i] = get_numbers(emu, &op->operands[orders[op->variant & ORDER][i]], count * size);
    for (unsigned i = 0; i < count; i++) {
        double a = number(emu, &terms[0], i, size), b = number(emu, &terms[1], i, size);
        double c = number(emu, &terms[2], i, size);
        a = op->variant & NEGATE_PRODUCT ? -a : a;
        c = op->variant & NEGATE_ADDEND ? -c : c;
        set_number(emu, &result, i, size,
                   size == 4 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c));
    }
    put_numbers(emu, op, &result, &op->operands[0]);
}

// A packed conversion has as many elements as both its source and its destination hold.
static unsigned converted_count(const struct hw_emu_op *op, unsigned from)
{
    return HW_MIN(element_count(op), hw_right(op)->size / from);
}

static void convert_precision(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned from = op->variant & OPERATION, count = converted_count(op, from);
    struct hw_vector source = get_numbers(emu, hw_right(op), count * from), result = {0};
    for (unsigned i = 0; i < count; i++)
        set_number(emu, &result, i, op->element, number(emu, &source, i, from));
    put_numbers(emu, op, &result, hw_left(op));
}

static void convert_from_integers(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned from = op->variant & SCALAR ? hw_right(op)->size : 4;
    unsigned count = converted_count(op, from);
    struct hw_vector source = get_numbers(emu, hw_right(op), count * from), result = {0};
    for (unsigned i = 0; i < count; i++) {
        int64_t value = hw_signed(hw_element(&source, i, from), from);
        set_number(emu, &result, i, op->element, op->element == 4 ? (float)value : (double)value);
    }
    put_numbers(emu, op, &result, hw_left(op));
}

// What does not fit becomes the most negative integer.
static void convert_to_integers(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned from = op->variant & OPERATION, count = converted_count(op, from);
    unsigned size = op->variant & SCALAR ? op->operands[0].size : 4;
    struct hw_vector source = get_numbers(emu, hw_right(op), count * from), result = {0};
    double limit = size == 4 ? 0x1p31 : 0x1p63;
    for (unsigned i = 0; i < count; i++) {
        double value =
            (op->variant & TRUNCATING ? trunc : nearbyint)(number(emu, &source, i, from));
        hw_set_element(&result, i, size, (int64_t)(fabs(value) < limit ? value : -limit));
    }
    hw_put_vector(emu, op, &result);
}

enum { SSE, X87 };

// Libraries save and set the rounding mode all the time. The exception flags beside it are not
// updated by arithmetic, which misleads only the rare code that tests them.
static void store_control(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put(emu, &op->operands[0], op->variant == SSE ? emu->cpu.sse_control : emu->cpu.x87_control);
}

// fetestexcept() reads this too, as NumPy does after each operation.
static void store_status(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    hw_put(emu, &op->operands[0], hw_get(emu, HW_REGISTER(HW_X87_STATUS, 2)));
}

static void load_control(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    *(op->variant == SSE ? &emu->cpu.sse_control : &emu->cpu.x87_control) =
        (uint16_t)hw_get(emu, &op->operands[0]);
    if (emu->tainted)
        hw_halt(emu, HW_HALT_UNKNOWN);
}

// clang-format off
#define EACH_FORM(rule, name, action, variant) \
    rule(name##PS, action, variant, 4), rule(name##SS, action, SCALAR | (variant), 4), \
    rule(name##PD, action, variant, 8), rule(name##SD, action, SCALAR | (variant), 8)
#define ARITHMETIC(name, operation) EACH_FORM(HW_SSE, name, each_number, operation)
#define FUSED(name, signs) \
    EACH_FORM(HW_RULE, name##132, multiply_and_add, ORDER_132 | (signs)), \
    EACH_FORM(HW_RULE, name##213, multiply_and_add, ORDER_213 | (signs)), \
    EACH_FORM(HW_RULE, name##231, multiply_and_add, ORDER_231 | (signs))
#define TO_INTEGERS(name, variant) \
    HW_SSE(CVT##name, convert_to_integers, variant, 4), \
    HW_SSE(CVTT##name, convert_to_integers, TRUNCATING | (variant), 4)
// clang-format on

const struct hw_rule hw_floating_rules[] = {
    ARITHMETIC(ADD, ADD),
    ARITHMETIC(SUB, SUBTRACT),
    ARITHMETIC(MUL, MULTIPLY),
    ARITHMETIC(DIV, DIVIDE),
    ARITHMETIC(MIN, MIN),
    ARITHMETIC(MAX, MAX),
    ARITHMETIC(CMP, COMPARE),
    ARITHMETIC(SQRT, ROOT),
    ARITHMETIC(ROUND, ROUND),
    HW_SSE(COMISS, compare_to_flags, 0, 4),
    HW_SSE(COMISD, compare_to_flags, 0, 8),
    HW_SSE(UCOMISS, compare_to_flags, 0, 4),
    HW_SSE(UCOMISD, compare_to_flags, 0, 8),
    FUSED(VFMADD, 0),
    FUSED(VFMSUB, NEGATE_ADDEND),
    FUSED(VFNMADD, NEGATE_PRODUCT),
    FUSED(VFNMSUB, NEGATE_PRODUCT | NEGATE_ADDEND),
    HW_SSE(CVTSS2SD, convert_precision, SCALAR | 4, 8),
    HW_SSE(CVTSD2SS, convert_precision, SCALAR | 8, 4),
    HW_SSE(CVTPS2PD, convert_precision, 4, 8),
    HW_SSE(CVTPD2PS, convert_precision, 8, 4),
    HW_SSE(CVTSI2SS, convert_from_integers, SCALAR, 4),
    HW_SSE(CVTSI2SD, convert_from_integers, SCALAR, 8),
    HW_SSE(CVTDQ2PS, convert_from_integers, 0, 4),
    HW_SSE(CVTDQ2PD, convert_from_integers, 0, 8),
    TO_INTEGERS(SS2SI, SCALAR | 4),
    TO_INTEGERS(SD2SI, SCALAR | 8),
    TO_INTEGERS(PS2DQ, 4),
    TO_INTEGERS(PD2DQ, 8),
    HW_SSE(STMXCSR, store_control, SSE),
    HW_RULE(FNSTCW, store_control, X87),
    HW_RULE(FNSTSW, store_status),
    HW_SSE(LDMXCSR, load_control, SSE),
    HW_RULE(FLDCW, load_control, X87),
    {0},
};
