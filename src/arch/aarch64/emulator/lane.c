// The integer arithmetic of Advanced SIMD. Lanes are widened to 128 bits, where no operation
// overflows. A variant says where the operands come from, what is computed, and how it is stored.
#include "arch/aarch64/emulator/access.h"

typedef __int128_t number;

// clang-format off
enum operation {
    MOVE, ADD, SUB, MUL, ABD, MAX, MIN, HALVING_ADD, HALVING_SUB, HIGH_ADD, HIGH_SUB, DOUBLING_MUL,
    HIGH_MUL, SHIFT, SHIFT_IN, WIDEN, NEG, ABS, CLZ, CLS, CNT, EQ, GT, GE, LT, LE, TEST,
    OPERATION = 31,
};
enum {
    // The second operand is a lane of Vm, or else:
    UNARY = 1 << 5, ELEMENT = 2 << 5, LEFT = 3 << 5, RIGHT = 4 << 5, PAIRS = 5 << 5, SOURCE = 7 << 5,
    // Lanes of twice the size are the result's; also the first operand's; only the operands'.
    LONG = 1 << 8, WIDE = 2 << 8, NARROW = 3 << 8, SHAPE = 3 << 8,
    SIGNED = 1 << 10, // whatever the bit U says
    ROUNDS = 1 << 11,
    SATURATES = 1 << 12, TO_UNSIGNED = 1 << 13,
    ACCUMULATES = 1 << 14, DEDUCTS = 1 << 15,
};
// clang-format on

static bool is_signed(uint32_t word, unsigned variant)
{
    return variant & SIGNED || !bit(word, 29);
}

static inline number widened(uint64_t value, unsigned size, bool has_sign)
{
    return has_sign ? (number)sign_extend(value, 8 * size) : (number)value;
}

// A negative amount is to the right. What goes beyond 64 bits only has to stay out of range.
static inline number shifted(number value, int amount, bool rounds)
{
    if (amount >= 64)
        return HW_COMPARE(value, 0) * ((number)1 << 64);
    if (amount >= 0)
        return value * ((number)1 << amount);
    int right = HW_MIN(-amount, 100);
    return (value + ((number)rounds << (right - 1))) >> right;
}

static inline number product(number a, number b)
{
    return (number)((__uint128_t)a * (__uint128_t)b);
}

// `width` is that of the narrower lanes.
static inline __attribute__((always_inline)) number apply(unsigned variant, number a, number b,
                                                          unsigned width)
{
    bool rounds = variant & ROUNDS;
    // clang-format off
    switch ((enum operation)(variant & OPERATION)) {
    case ADD:          return a + b;
    case SUB:          return a - b;
    case MUL:          return product(a, b);
    case ABD:          return a > b ? a - b : b - a;
    case MAX:          return HW_MAX(a, b);
    case MIN:          return HW_MIN(a, b);
    case HALVING_ADD:  return shifted(a + b, -1, rounds);
    case HALVING_SUB:  return (a - b) >> 1;
    case HIGH_ADD:     return shifted(a + b, -(int)width, rounds);
    case HIGH_SUB:     return shifted(a - b, -(int)width, rounds);
    case DOUBLING_MUL: return product(a, 2 * b);
    case HIGH_MUL:     return shifted(product(a, b), 1 - (int)width, rounds);
    case SHIFT:
    case SHIFT_IN:     return shifted(a, (int8_t)b, rounds);
    case WIDEN:        return shifted(a, (int)width, false);
    case NEG:          return -a;
    case ABS:          return a < 0 ? -a : a;
    case CLZ:          return leading_zeros((uint64_t)a, width);
    case CLS:          return leading_signs((uint64_t)a, width);
    case CNT:          return __builtin_popcount((uint8_t)a);
    case EQ:           return -(a == b);
    case GT:           return -(a > b);
    case GE:           return -(a >= b);
    case LT:           return -(a < b);
    case LE:           return -(a <= b);
    case TEST:         return -((a & b) != 0);
    default:           return a;
    }
    // clang-format on
}

static number saturated(number value, unsigned width, bool has_sign)
{
    number most = ones(width - has_sign), least = has_sign ? -most - 1 : 0;
    return value > most ? most : HW_MAX(value, least);
}

// How one instruction sees its registers.
struct lanes {
    unsigned size, count;
    unsigned first;                  // the narrow lane that goes with the first wide one
    unsigned a_size, b_size, d_size; // each is `size` or twice that
    bool has_sign;
    number constant; // the second operand, if it is the same for all
};

// False if lanes would have more than 8 bytes.
static bool find_lanes(struct hw_a64_emulator *emu, uint32_t word, unsigned variant,
                       struct lanes *lanes)
{
    unsigned source = variant & SOURCE, shape = variant & SHAPE, shift = field(word, 16, 7);
    bool has_shift = source == LEFT || source == RIGHT, has_sign = is_signed(word, variant);
    unsigned size = has_shift ? 1U << (31 - __builtin_clz(shift / 8 | 1)) : LANE_SIZE;
    *lanes = (struct lanes){
        .size = size,
        .count = IS_SCALAR ? 1 : (shape ? 8 : VECTOR_SIZE) / size,
        .first = shape && !IS_SCALAR && VECTOR_SIZE == 16 ? 8 / size : 0,
        .a_size = size << (shape == WIDE || shape == NARROW),
        .b_size = size << (shape == NARROW),
        .d_size = size << (shape == WIDE || shape == LONG),
        .has_sign = has_sign,
        .constant = source == ELEMENT ? widened(get_element(emu, word, size), size, has_sign)
                    : has_shift       ? (int)shift - (source == LEFT ? 8 : 16) * (int)size
                                      : 0,
    };
    return !shape || size < 8;
}

static inline number get_operand(struct hw_a64_emulator *emu, const struct lanes *lanes, unsigned n,
                                 unsigned index, unsigned size)
{
    index += size == lanes->size ? lanes->first : 0;
    return widened(get_lane(emu, n, index, size), size, lanes->has_sign);
}

// Brings a result into its lane's range, and joins it with what the lane has.
static uint64_t finish(struct hw_a64_emulator *emu, uint32_t word, unsigned variant,
                       const struct lanes *lanes, unsigned index, number result)
{
    unsigned width = 8 * lanes->d_size;
    if (variant & SATURATES)
        return (uint64_t)saturated(result, width, lanes->has_sign && !(variant & TO_UNSIGNED));
    uint64_t old = get_lane(emu, RD, index, lanes->d_size);
    if ((variant & OPERATION) == SHIFT_IN)
        return (uint64_t)result |
               (old & ~(uint64_t)shifted(ones(width), (int)lanes->constant, false));
    return variant & DEDUCTS ? old - (uint64_t)result : old + (uint64_t)result;
}

static ACTION(each_lane)
{
    unsigned source = variant & SOURCE;
    bool is_plain =
        !(variant & (SATURATES | ACCUMULATES | DEDUCTS)) && (variant & OPERATION) != SHIFT_IN;
    struct lanes lanes;
    struct quad result = {0};
    if (!find_lanes(emu, word, variant, &lanes)) {
        forget(emu, word, VD);
        return;
    }
    for (unsigned i = 0, size = lanes.size; i < lanes.count; i++) {
        number a, b = lanes.constant;
        if (source == PAIRS) {
            a = widened(get_joined(emu, word, 2 * i, lanes.count, size), size, lanes.has_sign);
            b = widened(get_joined(emu, word, 2 * i + 1, lanes.count, size), size, lanes.has_sign);
        } else {
            a = get_operand(emu, &lanes, RN, i, lanes.a_size);
            b = source ? b : get_operand(emu, &lanes, RM, i, lanes.b_size);
        }
        number value = apply(variant, a, b, 8 * size);
        set_lane(result.bytes, i, lanes.d_size,
                 is_plain ? (uint64_t)value : finish(emu, word, variant, &lanes, i, value));
    }
    if ((variant & SHAPE) == NARROW)
        put_half(emu, word, &result);
    else
        put_quad(emu, RD, &result, lanes.count * lanes.d_size);
}

// Joins `count` lanes of Vn into one number.
static number fold(struct hw_a64_emulator *emu, uint32_t word, unsigned variant, unsigned first,
                   unsigned count)
{
    number result = 0;
    for (unsigned i = 0, size = LANE_SIZE; i < count; i++) {
        number next = widened(get_lane(emu, RN, first + i, size), size, is_signed(word, variant));
        result = i ? apply(variant, result, next, 8 * size) : next;
    }
    return result;
}

static ACTION(across_lanes)
{
    unsigned size = HW_MIN(LANE_SIZE << ((variant & SHAPE) == LONG), 8);
    put_scalar(emu, RD, size, (uint64_t)fold(emu, word, variant, 0, VECTOR_SIZE / LANE_SIZE));
}

static ACTION(add_pairs_long)
{
    unsigned size = HW_MIN(2 * LANE_SIZE, 8);
    struct quad result = {0};
    for (unsigned i = 0; i < VECTOR_SIZE / size; i++) {
        uint64_t old = variant & ACCUMULATES ? get_lane(emu, RD, i, size) : 0;
        set_lane(result.bytes, i, size, old + (uint64_t)fold(emu, word, ADD, 2 * i, 2));
    }
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

static ACTION(dot_product)
{
    struct quad result = {0};
    for (unsigned i = 0; i < VECTOR_SIZE / 4; i++) {
        uint64_t sum = get_lane(emu, RD, i, 4), a = get_lane(emu, RN, i, 4);
        uint64_t b = variant & ELEMENT ? get_element(emu, word, 4) : get_lane(emu, RM, i, 4);
        for (unsigned shift = 0; shift < 32; shift += 8)
            sum += extend(a >> shift, 8, is_signed(word, 0)) *
                   extend(b >> shift, 8, is_signed(word, 0));
        set_lane(result.bytes, i, 4, sum);
    }
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

// The manual's groups, each with its bit U and its opcode. The bit S makes the scalar forms.
// clang-format off
#define SAME(u, code)      "0Q" u "S1110 ss 1 mmmmm" code "1 nnnnn ddddd"
#define DIFFERENT(u, code) "0Q" u "S1110 ss 1 mmmmm" code "00 nnnnn ddddd"
#define TWO(u, code)       "0Q" u "S1110 ss 10000" code "10 nnnnn ddddd"
#define ACROSS(u, code)    "0Q" u "S1110 ss 11000" code "10 nnnnn ddddd"
#define BY_SHIFT(u, code)  "0Q" u "S1111 0 hhhh bbb" code "1 nnnnn ddddd"
#define INDEXED(u, code)   "0Q" u "S1111 ss L M mmmm" code "H 0 nnnnn ddddd"
const struct hw_a64_rule hw_a64_lane_rules[] = {
    {SAME("1", "10001"),      each_lane, EQ},
    {SAME("U", "10100"),      each_lane, MAX | PAIRS},
    {SAME("U", "10101"),      each_lane, MIN | PAIRS},
    {SAME("0", "10111"),      each_lane, ADD | PAIRS},
    {SAME("0", "10000"),      each_lane, ADD},
    {SAME("1", "10000"),      each_lane, SUB},
    {SAME("U", "00110"),      each_lane, GT},
    {SAME("U", "00111"),      each_lane, GE},
    {SAME("0", "10001"),      each_lane, TEST},
    {SAME("U", "00000"),      each_lane, HALVING_ADD},
    {SAME("U", "00001"),      each_lane, ADD | SATURATES},
    {SAME("U", "00010"),      each_lane, HALVING_ADD | ROUNDS},
    {SAME("U", "00100"),      each_lane, HALVING_SUB},
    {SAME("U", "00101"),      each_lane, SUB | SATURATES},
    {SAME("U", "01000"),      each_lane, SHIFT},
    {SAME("U", "01001"),      each_lane, SHIFT | SATURATES},
    {SAME("U", "01010"),      each_lane, SHIFT | ROUNDS},
    {SAME("U", "01011"),      each_lane, SHIFT | ROUNDS | SATURATES},
    {SAME("U", "01100"),      each_lane, MAX},
    {SAME("U", "01101"),      each_lane, MIN},
    {SAME("U", "01110"),      each_lane, ABD},
    {SAME("U", "01111"),      each_lane, ABD | ACCUMULATES},
    {SAME("0", "10010"),      each_lane, MUL | ACCUMULATES},
    {SAME("1", "10010"),      each_lane, MUL | DEDUCTS},
    {SAME("0", "10011"),      each_lane, MUL},
    {SAME("0", "10110"),      each_lane, HIGH_MUL | SATURATES},
    {SAME("1", "10110"),      each_lane, HIGH_MUL | SATURATES | ROUNDS | SIGNED},

    {TWO("0", "01001"),       each_lane, UNARY | EQ},
    {TWO("0", "01000"),       each_lane, UNARY | GT},
    {TWO("1", "01000"),       each_lane, UNARY | GE | SIGNED},
    {TWO("1", "01001"),       each_lane, UNARY | LE | SIGNED},
    {TWO("0", "01010"),       each_lane, UNARY | LT},
    {TWO("0", "00100"),       each_lane, UNARY | CLS},
    {TWO("1", "00100"),       each_lane, UNARY | CLZ},
    {TWO("0", "00101"),       each_lane, UNARY | CNT},
    {TWO("0", "00111"),       each_lane, UNARY | ABS | SATURATES},
    {TWO("1", "00111"),       each_lane, UNARY | NEG | SATURATES | SIGNED},
    {TWO("0", "01011"),       each_lane, UNARY | ABS},
    {TWO("1", "01011"),       each_lane, UNARY | NEG},
    {TWO("0", "10010"),       each_lane, UNARY | NARROW},
    {TWO("1", "10010"),       each_lane, UNARY | NARROW | SATURATES | SIGNED | TO_UNSIGNED},
    {TWO("U", "10100"),       each_lane, UNARY | NARROW | SATURATES},
    {TWO("1", "10011"),       each_lane, UNARY | WIDEN | LONG},
    {TWO("U", "00010"),       add_pairs_long},
    {TWO("U", "00110"),       add_pairs_long, ACCUMULATES},

    {ACROSS("0", "11011"),    across_lanes, ADD},
    {ACROSS("U", "00011"),    across_lanes, ADD | LONG},
    {ACROSS("U", "01010"),    across_lanes, MAX},
    {ACROSS("U", "11010"),    across_lanes, MIN},

    {DIFFERENT("U", "0000"),  each_lane, ADD | LONG},
    {DIFFERENT("U", "0001"),  each_lane, ADD | WIDE},
    {DIFFERENT("U", "0010"),  each_lane, SUB | LONG},
    {DIFFERENT("U", "0011"),  each_lane, SUB | WIDE},
    {DIFFERENT("0", "0100"),  each_lane, HIGH_ADD | NARROW},
    {DIFFERENT("1", "0100"),  each_lane, HIGH_ADD | NARROW | ROUNDS},
    {DIFFERENT("U", "0101"),  each_lane, ABD | LONG | ACCUMULATES},
    {DIFFERENT("0", "0110"),  each_lane, HIGH_SUB | NARROW},
    {DIFFERENT("1", "0110"),  each_lane, HIGH_SUB | NARROW | ROUNDS},
    {DIFFERENT("U", "0111"),  each_lane, ABD | LONG},
    {DIFFERENT("U", "1000"),  each_lane, MUL | LONG | ACCUMULATES},
    {DIFFERENT("U", "1010"),  each_lane, MUL | LONG | DEDUCTS},
    {DIFFERENT("U", "1100"),  each_lane, MUL | LONG},
    {DIFFERENT("0", "1101"),  each_lane, DOUBLING_MUL | LONG | SATURATES},

    {BY_SHIFT("U", "00000"),  each_lane, SHIFT | RIGHT},
    {BY_SHIFT("U", "00010"),  each_lane, SHIFT | RIGHT | ACCUMULATES},
    {BY_SHIFT("U", "00100"),  each_lane, SHIFT | RIGHT | ROUNDS},
    {BY_SHIFT("U", "00110"),  each_lane, SHIFT | RIGHT | ROUNDS | ACCUMULATES},
    {BY_SHIFT("1", "01000"),  each_lane, SHIFT_IN | RIGHT},
    {BY_SHIFT("0", "01010"),  each_lane, SHIFT | LEFT},
    {BY_SHIFT("1", "01010"),  each_lane, SHIFT_IN | LEFT},
    {BY_SHIFT("1", "01100"),  each_lane, SHIFT | LEFT | SATURATES | SIGNED | TO_UNSIGNED},
    {BY_SHIFT("U", "01110"),  each_lane, SHIFT | LEFT | SATURATES},
    {BY_SHIFT("0", "10000"),  each_lane, SHIFT | RIGHT | NARROW},
    {BY_SHIFT("0", "10001"),  each_lane, SHIFT | RIGHT | NARROW | ROUNDS},
    {BY_SHIFT("1", "10000"),  each_lane, SHIFT | RIGHT | NARROW | SATURATES | SIGNED | TO_UNSIGNED},
    {BY_SHIFT("1", "10001"),  each_lane, SHIFT | RIGHT | NARROW | SATURATES | SIGNED | TO_UNSIGNED |
                                         ROUNDS},
    {BY_SHIFT("U", "10010"),  each_lane, SHIFT | RIGHT | NARROW | SATURATES},
    {BY_SHIFT("U", "10011"),  each_lane, SHIFT | RIGHT | NARROW | SATURATES | ROUNDS},
    {BY_SHIFT("U", "10100"),  each_lane, SHIFT | LEFT | LONG},

    {"0QU S1111 00 L M mmmm oooo H 0 nnnnn ddddd",   forget, VD}, // 8-bit floating point
    {"0QU S1111 11 L M mmmm oooo H 0 nnnnn ddddd",   forget, VD},
    {INDEXED("0", "1000"),    each_lane, ELEMENT | MUL},
    {INDEXED("1", "0000"),    each_lane, ELEMENT | MUL | ACCUMULATES},
    {INDEXED("1", "0100"),    each_lane, ELEMENT | MUL | DEDUCTS},
    {INDEXED("U", "1010"),    each_lane, ELEMENT | MUL | LONG},
    {INDEXED("U", "0010"),    each_lane, ELEMENT | MUL | LONG | ACCUMULATES},
    {INDEXED("U", "0110"),    each_lane, ELEMENT | MUL | LONG | DEDUCTS},
    {INDEXED("0", "1011"),    each_lane, ELEMENT | DOUBLING_MUL | LONG | SATURATES},
    {INDEXED("0", "1100"),    each_lane, ELEMENT | HIGH_MUL | SATURATES},
    {INDEXED("0", "1101"),    each_lane, ELEMENT | HIGH_MUL | SATURATES | ROUNDS},

    {"0QU 01110 10 0 mmmmm 100101 nnnnn ddddd",      dot_product},
    {"0QU 01111 10 L mmmmm 1110 H 0 nnnnn ddddd",    dot_product, ELEMENT},
    // Cryptography, half precision, estimates and the rest write nothing but Vd.
    {"oooo 111 ooooooooooooooo nnnnn ddddd",         forget, VD},
    {0},
};
// clang-format on
