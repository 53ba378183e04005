// Floating point, scalar and in vectors, done in the host's own IEEE arithmetic. A result is
// unknown if it has half precision, if the thread has changed the rounding mode, or if it is a NaN,
// whose payload C does not define.
//
// Single precision goes through double: rounding twice is exact for + - * / and the square root.
#include "arch/aarch64/emulator/access.h"

#include <float.h>
#include <math.h>

// The modes that leave ordinary numbers alone. -ffast-math turns on the first.
enum { FLUSH_TO_ZERO = 1 << 24, HARMLESS_MODES = FLUSH_TO_ZERO | 3 << 25 | 1 << 19 };

static void check_modes(struct hw_a64_emulator *emu, double value, unsigned size)
{
    bool is_tiny = value != 0 && fabs(value) <= (size == 4 ? FLT_MIN : DBL_MIN);
    emu->tainted |= emu->cpu.fpcr & ~HARMLESS_MODES || (emu->cpu.fpcr & FLUSH_TO_ZERO && is_tiny);
}

union number {
    uint64_t bits;
    float single;
    double wide;
};

static double number_of(struct hw_a64_emulator *emu, uint64_t bits, unsigned size)
{
    union number number = {bits};
    double value = size == 4 ? number.single : number.wide;
    check_modes(emu, value, size);
    return value;
}

static uint64_t bits_of(struct hw_a64_emulator *emu, double value, unsigned size)
{
    union number number = {.wide = value};
    if (size == 4)
        value = number.single = (float)value;
    check_modes(emu, value, size);
    emu->tainted |= isnan(value) != 0;
    return number.bits & ones(8 * size);
}

// clang-format off
enum operation {
    ADD, SUB, MUL, NEGATED_MUL, DIV, ABD, MAX, MIN, SQRT, ROUND, // these give a number
    MLA, MLS, MOVE, ABS, NEG, TO_INTEGER, FROM_INTEGER, EQ, GE, GT, LE, LT, ABS_GE, ABS_GT,
    OPERATION = 31,
};
enum {
    // The second operand is a lane of Vm, or else:
    UNARY = 1 << 5, ELEMENT = 2 << 5, PAIRS = 3 << 5, FIXED = 4 << 5, SOURCE = 7 << 5,
    // The rounding is to the nearest even number, or else:
    UP = 1 << 8, DOWN = 2 << 8, TO_ZERO = 3 << 8, AWAY = 4 << 8, ROUNDING = 7 << 8,
};
// clang-format on

static double rounded(double value, unsigned variant)
{
    static double (*const functions[])(double) = {nearbyint, ceil, floor, trunc, round};
    return functions[(variant & ROUNDING) / UP](value);
}

static double extreme(double a, double b, bool is_max)
{
    bool is_greater = a == b ? signbit(b) != 0 : a > b; // +0 is above -0
    return isunordered(a, b) ? NAN : is_greater == is_max ? a : b;
}

static double apply(unsigned variant, double a, double b)
{
    // clang-format off
    switch (variant & OPERATION) {
    case ADD:         return a + b;
    case SUB:         return a - b;
    case MUL:         return a * b;
    case NEGATED_MUL: return -(a * b);
    case DIV:         return a / b;
    case ABD:         return fabs(a - b);
    case MAX:         return extreme(a, b, true);
    case MIN:         return extreme(a, b, false);
    case SQRT:        return sqrt(a);
    default:          return rounded(a, variant);
    }
    // clang-format on
}

static bool compare(enum operation operation, double a, double b)
{
    // clang-format off
    switch (operation) {
    case EQ:     return a == b;
    case GE:     return a >= b;
    case GT:     return a > b;
    case LE:     return a <= b;
    case LT:     return a < b;
    case ABS_GE: return fabs(a) >= fabs(b);
    default:     return fabs(a) > fabs(b);
    }
    // clang-format on
}

static uint64_t sign_bit(unsigned size)
{
    return (uint64_t)1 << (8 * size - 1);
}

static uint64_t fused(struct hw_a64_emulator *emu, uint64_t a, uint64_t b, uint64_t addend,
                      unsigned size)
{
    double x = number_of(emu, a, size), y = number_of(emu, b, size),
           z = number_of(emu, addend, size);
    return bits_of(emu, size == 4 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z), size);
}

// An integer, or a number with a fixed point.
struct fixed {
    unsigned width, fraction;
    bool is_signed;
};

static uint64_t to_fixed(double value, struct fixed type, unsigned variant)
{
    unsigned magnitude = type.width - type.is_signed;
    double limit = ldexp(1, (int)magnitude), least = type.is_signed ? -limit : 0;
    value = isnan(value) ? 0 : fmax(rounded(ldexp(value, (int)type.fraction), variant), least);
    return value >= limit   ? ones(magnitude)
           : type.is_signed ? (uint64_t)(int64_t)value & ones(type.width)
                            : (uint64_t)value;
}

// Here rounding twice would be wrong.
static double from_fixed(uint64_t bits, struct fixed type, unsigned size)
{
    bits = extend(bits, type.width, type.is_signed);
    bool is_negative = type.is_signed && (int64_t)bits < 0;
    uint64_t magnitude = is_negative ? -bits : bits;
    double value = ldexp(size == 4 ? (float)magnitude : (double)magnitude, -(int)type.fraction);
    return is_negative ? -value : value;
}

// Lane `index` of the result, from the bits of its operands.
static uint64_t compute(struct hw_a64_emulator *emu, uint32_t word, unsigned variant,
                        unsigned index, unsigned size, uint64_t a, uint64_t b)
{
    enum operation operation = variant & OPERATION;
    unsigned fraction = (variant & SOURCE) == FIXED ? 16 * size - field(word, 16, 7) : 0;
    struct fixed type = {8 * size, fraction, !bit(word, 29)};
    check_modes(emu, 0, size);
    // clang-format off
    switch (operation) {
    case MOVE:         return a;
    case ABS:          return a & ~sign_bit(size);
    case NEG:          return a ^ sign_bit(size);
    case MLA:          return fused(emu, a, b, get_lane(emu, RD, index, size), size);
    case MLS:          return fused(emu, a ^ sign_bit(size), b, get_lane(emu, RD, index, size), size);
    case TO_INTEGER:   return to_fixed(number_of(emu, a, size), type, variant);
    case FROM_INTEGER: return bits_of(emu, from_fixed(a, type, size), size);
    default:           break;
    }
    // clang-format on
    double x = number_of(emu, a, size), y = number_of(emu, b, size);
    return operation >= EQ ? -(uint64_t)compare(operation, x, y)
                           : bits_of(emu, apply(variant, x, y), size);
}

#define NUMBER_SIZE (4U << bit(word, 22))

static ACTION(each_number)
{
    unsigned size = NUMBER_SIZE, count = IS_SCALAR ? 1 : VECTOR_SIZE / size;
    unsigned source = variant & SOURCE;
    struct quad result = {0};
    for (unsigned i = 0; i < count; i++) {
        uint64_t a = source == PAIRS ? get_joined(emu, word, 2 * i, count, size)
                                     : get_lane(emu, RN, i, size);
        uint64_t b = source == PAIRS     ? get_joined(emu, word, 2 * i + 1, count, size)
                     : source == ELEMENT ? get_element(emu, word, size)
                     : source            ? 0
                                         : get_lane(emu, RM, i, size);
        set_lane(result.bytes, i, size, compute(emu, word, variant, i, size, a, b));
    }
    put_quad(emu, RD, &result, count * size);
}

// The scalar form has two lanes, and the other four, of which only extremes are taken.
static ACTION(across_numbers)
{
    unsigned size = NUMBER_SIZE;
    uint64_t result = get_lane(emu, RN, 0, size);
    for (unsigned i = 1; i < (IS_SCALAR ? 2 : 4); i++)
        result = compute(emu, word, variant, 0, size, result, get_lane(emu, RN, i, size));
    put_scalar(emu, RD, size, result);
}

static ACTION(multiply_and_add)
{
    unsigned size = NUMBER_SIZE;
    uint64_t a = get_lane(emu, RN, 0, size) ^ (bit(word, 21) != bit(word, 15)) * sign_bit(size);
    uint64_t b = get_lane(emu, RM, 0, size);
    uint64_t addend = get_lane(emu, RA, 0, size) ^ bit(word, 21) * sign_bit(size);
    put_scalar(emu, RD, size, fused(emu, a, b, addend, size));
}

// The variant is the size of the source's lanes.
static ACTION(convert_precision)
{
    unsigned size = variant == 4 ? 8 : 4, first = variant == 4 && VECTOR_SIZE == 16 ? 2 : 0;
    struct quad result = {0};
    for (unsigned i = 0; i < (IS_SCALAR ? 1 : 2); i++) {
        double value = number_of(emu, get_lane(emu, RN, first + i, variant), variant);
        set_lane(result.bytes, i, size, bits_of(emu, value, size));
    }
    if (size == 4)
        put_half(emu, word, &result);
    else
        put_quad(emu, RD, &result, IS_SCALAR ? 8 : 16);
}

static struct fixed register_type(uint32_t word, unsigned variant)
{
    return (struct fixed){WIDTH, variant & FIXED ? 64 - field(word, 10, 6) : 0, !bit(word, 16)};
}

static ACTION(convert_to_register)
{
    double value = number_of(emu, get_lane(emu, RN, 0, NUMBER_SIZE), NUMBER_SIZE);
    put(emu, RD, to_fixed(value, register_type(word, variant), variant));
}

static ACTION(convert_from_register)
{
    double value = from_fixed(get(emu, RN), register_type(word, variant), NUMBER_SIZE);
    put_scalar(emu, RD, NUMBER_SIZE, bits_of(emu, value, NUMBER_SIZE));
}

static ACTION(move_to_register)
{
    put(emu, RD, get_lane(emu, RN, bit(word, 19), WIDTH / 8));
}

static ACTION(move_from_register)
{
    if (bit(word, 19))
        insert_lane(emu, RD, 1, 8, get(emu, RN));
    else
        put_scalar(emu, RD, WIDTH / 8, get(emu, RN));
}

static ACTION(move_constant)
{
    put_scalar(emu, RD, NUMBER_SIZE, expand_constant(field(word, 13, 8), NUMBER_SIZE));
}

static ACTION(select_if)
{
    unsigned chosen = holds(emu, field(word, 12, 4)) ? RN : RM;
    put_scalar(emu, RD, NUMBER_SIZE, get_lane(emu, chosen, 0, NUMBER_SIZE));
}

static ACTION(compare_to_flags)
{
    unsigned size = NUMBER_SIZE;
    double a = number_of(emu, get_lane(emu, RN, 0, size), size);
    double b = variant & UNARY ? 0 : number_of(emu, get_lane(emu, RM, 0, size), size);
    put_flags(emu, a < b ? FLAG_N : a == b ? FLAG_Z | FLAG_C : a > b ? FLAG_C : FLAG_C | FLAG_V);
}

static ACTION(compare_if)
{
    if (holds(emu, field(word, 12, 4)))
        compare_to_flags(emu, word, 0);
    else
        put_flags(emu, field(word, 0, 4));
}

// The manual's groups, each with the bits that choose within it. The bit S makes the scalar forms
// of Advanced SIMD, and `z` is the size.
// clang-format off
#define ONE_SOURCE(code)      "000 11110 0z 1" code "10000 nnnnn ddddd"
#define TWO_SOURCES(code)     "000 11110 0z 1 mmmmm" code "10 nnnnn ddddd"
#define CONVERSION(code)      "w00 11110 0z 1" code "000000 nnnnn ddddd"
#define SAME(u, a, code)      "0Q" u "S1110" a "z 1 mmmmm" code "1 nnnnn ddddd"
#define TWO(u, a, code)       "0Q" u "S1110" a "z 10000" code "10 nnnnn ddddd"
#define ACROSS(a, code)       "011 S1110" a "z 11000" code "10 nnnnn ddddd"
#define INDEXED(code)         "0Q0 S1111 1z L mmmmm" code "H 0 nnnnn ddddd"
const struct hw_a64_rule hw_a64_floating_rules[] = {
    {TWO_SOURCES("0000"),       each_number, MUL},
    {TWO_SOURCES("0010"),       each_number, ADD},
    {TWO_SOURCES("0011"),       each_number, SUB},
    {TWO_SOURCES("0001"),       each_number, DIV},
    {TWO_SOURCES("01o0"),       each_number, MAX}, // fmaxnm differs only for a NaN
    {TWO_SOURCES("01o1"),       each_number, MIN},
    {TWO_SOURCES("1000"),       each_number, NEGATED_MUL},
    {"000 11111 0z o mmmmm o aaaaa nnnnn ddddd",       multiply_and_add},
    {"000 11110 0z 1 mmmmm 001000 nnnnn e 0 000",      compare_to_flags},
    {"000 11110 0z 1 mmmmm 001000 nnnnn e 1 000",      compare_to_flags, UNARY},
    {"000 11110 0z 1 mmmmm cccc 01 nnnnn e ffff",      compare_if},
    {"000 11110 0z 1 mmmmm cccc 11 nnnnn ddddd",       select_if},
    {"000 11110 0z 1 iiiiiiii 100 00000 ddddd",        move_constant},
    {ONE_SOURCE("000000"),      each_number, UNARY | MOVE},
    {ONE_SOURCE("000001"),      each_number, UNARY | ABS},
    {ONE_SOURCE("000010"),      each_number, UNARY | NEG},
    {ONE_SOURCE("000011"),      each_number, UNARY | SQRT},
    {ONE_SOURCE("001000"),      each_number, UNARY | ROUND},
    {ONE_SOURCE("001001"),      each_number, UNARY | ROUND | UP},
    {ONE_SOURCE("001010"),      each_number, UNARY | ROUND | DOWN},
    {ONE_SOURCE("001011"),      each_number, UNARY | ROUND | TO_ZERO},
    {ONE_SOURCE("001100"),      each_number, UNARY | ROUND | AWAY},
    {ONE_SOURCE("00111o"),      each_number, UNARY | ROUND},
    {"000 11110 00 1 000101 10000 nnnnn ddddd",        convert_precision, 4},
    {"000 11110 01 1 000100 10000 nnnnn ddddd",        convert_precision, 8},
    {CONVERSION("00 00U"),      convert_to_register},
    {CONVERSION("01 00U"),      convert_to_register, UP},
    {CONVERSION("10 00U"),      convert_to_register, DOWN},
    {CONVERSION("11 00U"),      convert_to_register, TO_ZERO},
    {CONVERSION("00 10U"),      convert_to_register, AWAY},
    {CONVERSION("00 01U"),      convert_from_register},
    {CONVERSION("00 110"),      move_to_register},
    {CONVERSION("00 111"),      move_from_register},
    {"100 11110 10 1 01 110 000000 nnnnn ddddd",       move_to_register},
    {"100 11110 10 1 01 111 000000 nnnnn ddddd",       move_from_register},
    {"w00 11110 0z 0 11 00U ffffff nnnnn ddddd",       convert_to_register, FIXED | TO_ZERO},
    {"w00 11110 0z 0 00 01U ffffff nnnnn ddddd",       convert_from_register, FIXED},
    {"000 11110 01 1 11 110 000000 nnnnn ddddd",       forget, XD | FLAGS}, // fjcvtzs
    {"w00 11110 zz 1 ooooo 000000 nnnnn ddddd",        forget, XD | VD},    // other conversions
    {"w00 11110 zz 0 ooooo oooooo nnnnn ddddd",        forget, XD | VD},
    {"000 11110 11 1 mmmmm 001000 nnnnn ooooo",        forget, FLAGS},
    {"000 11110 11 1 mmmmm cccc 01 nnnnn ooooo",       forget, FLAGS},
    {"o0o 1111 ooooooooooooooo nnnnn ddddd",           forget, VD},

    {SAME("0", "0", "11010"),   each_number, ADD},
    {SAME("0", "1", "11010"),   each_number, SUB},
    {SAME("1", "0", "11011"),   each_number, MUL},
    {SAME("1", "0", "11111"),   each_number, DIV},
    {SAME("0", "0", "11001"),   each_number, MLA},
    {SAME("0", "1", "11001"),   each_number, MLS},
    {SAME("1", "1", "11010"),   each_number, ABD},
    {SAME("0", "0", "11000"),   each_number, MAX},
    {SAME("0", "0", "11110"),   each_number, MAX},
    {SAME("0", "1", "11000"),   each_number, MIN},
    {SAME("0", "1", "11110"),   each_number, MIN},
    {SAME("0", "0", "11100"),   each_number, EQ},
    {SAME("1", "0", "11100"),   each_number, GE},
    {SAME("1", "1", "11100"),   each_number, GT},
    {SAME("1", "0", "11101"),   each_number, ABS_GE},
    {SAME("1", "1", "11101"),   each_number, ABS_GT},
    {SAME("1", "0", "11010"),   each_number, PAIRS | ADD},
    {SAME("1", "0", "11000"),   each_number, PAIRS | MAX},
    {SAME("1", "0", "11110"),   each_number, PAIRS | MAX},
    {SAME("1", "1", "11000"),   each_number, PAIRS | MIN},
    {SAME("1", "1", "11110"),   each_number, PAIRS | MIN},
    {TWO("0", "1", "01100"),    each_number, UNARY | GT},
    {TWO("1", "1", "01100"),    each_number, UNARY | GE},
    {TWO("0", "1", "01101"),    each_number, UNARY | EQ},
    {TWO("1", "1", "01101"),    each_number, UNARY | LE},
    {TWO("0", "1", "01110"),    each_number, UNARY | LT},
    {TWO("0", "1", "01111"),    each_number, UNARY | ABS},
    {TWO("1", "1", "01111"),    each_number, UNARY | NEG},
    {TWO("1", "1", "11111"),    each_number, UNARY | SQRT},
    {TWO("0", "0", "11000"),    each_number, UNARY | ROUND},
    {TWO("0", "1", "11000"),    each_number, UNARY | ROUND | UP},
    {TWO("0", "0", "11001"),    each_number, UNARY | ROUND | DOWN},
    {TWO("0", "1", "11001"),    each_number, UNARY | ROUND | TO_ZERO},
    {TWO("1", "0", "11000"),    each_number, UNARY | ROUND | AWAY},
    {TWO("1", "o", "11001"),    each_number, UNARY | ROUND},
    {TWO("U", "0", "11010"),    each_number, UNARY | TO_INTEGER},
    {TWO("U", "1", "11010"),    each_number, UNARY | TO_INTEGER | UP},
    {TWO("U", "0", "11011"),    each_number, UNARY | TO_INTEGER | DOWN},
    {TWO("U", "1", "11011"),    each_number, UNARY | TO_INTEGER | TO_ZERO},
    {TWO("U", "0", "11100"),    each_number, UNARY | TO_INTEGER | AWAY},
    {TWO("U", "0", "11101"),    each_number, UNARY | FROM_INTEGER},
    {"0Q0 01110 01 10000 10111 10 nnnnn ddddd",        convert_precision, 4},
    {"0Q0 01110 01 10000 10110 10 nnnnn ddddd",        convert_precision, 8},
    {"0QU S1111 0 01h hbbb 11111 1 nnnnn ddddd",       each_number, FIXED | TO_INTEGER | TO_ZERO},
    {"0QU S1111 0 1hh hbbb 11111 1 nnnnn ddddd",       each_number, FIXED | TO_INTEGER | TO_ZERO},
    {"0QU S1111 0 01h hbbb 11100 1 nnnnn ddddd",       each_number, FIXED | FROM_INTEGER},
    {"0QU S1111 0 1hh hbbb 11100 1 nnnnn ddddd",       each_number, FIXED | FROM_INTEGER},
    {ACROSS("0", "01101"),      across_numbers, ADD},
    {ACROSS("0", "01100"),      across_numbers, MAX},
    {ACROSS("0", "01111"),      across_numbers, MAX},
    {ACROSS("1", "01100"),      across_numbers, MIN},
    {ACROSS("1", "01111"),      across_numbers, MIN},
    {INDEXED("0001"),           each_number, ELEMENT | MLA},
    {INDEXED("0101"),           each_number, ELEMENT | MLS},
    {INDEXED("1001"),           each_number, ELEMENT | MUL},
    {0},
};
// clang-format on
