// Integer arithmetic, logic and comparisons on the elements of vectors.
#include "arch/x86/emulator/access.h"

enum operation {
    // Given one register twice, these yield a constant, whatever it holds.
    XOR,
    AND_NOT,
    SUBTRACT,
    SUBTRACT_CLAMPED,
    EQUAL,
    GREATER,
    LAST_CANCELLING = GREATER,

    AND,
    OR,
    ADD,
    ADD_CLAMPED,
    MULTIPLY,
    MULTIPLY_HALVES,
    MULTIPLY_HIGH,
    MIN,
    MAX,
    MIN_SIGNED,
    MAX_SIGNED,
    SUM_DIFFERENCES,
    SHIFT_LEFT,
    SHIFT_RIGHT,
    SHIFT_RIGHT_SIGNED,
};

static uint64_t sum_differences(uint64_t a, uint64_t b)
{
    uint64_t sum = 0;
    for (; a | b; a >>= 8, b >>= 8)
        sum += abs((uint8_t)a - (uint8_t)b);
    return sum;
}

static uint64_t apply(enum operation operation, uint64_t a, uint64_t b, unsigned size)
{
    // clang-format off
    switch (operation) {
    case XOR:                return a ^ b;
    case AND_NOT:            return ~a & b;
    case SUBTRACT:           return a - b;
    case SUBTRACT_CLAMPED:   return a > b ? a - b : 0;
    case EQUAL:              return a == b ? UINT64_MAX : 0;
    case GREATER:            return hw_signed(a, size) > hw_signed(b, size) ? UINT64_MAX : 0;
    case AND:                return a & b;
    case OR:                 return a | b;
    case ADD:                return a + b;
    case ADD_CLAMPED:        return HW_MIN(a + b, hw_ones(8 * size));
    case MULTIPLY:           return a * b;
    case MULTIPLY_HALVES:    return hw_unsigned(a, 4) * hw_unsigned(b, 4);
    case MULTIPLY_HIGH:      return a * b >> 16;
    case MIN:                return HW_MIN(a, b);
    case MAX:                return HW_MAX(a, b);
    case MIN_SIGNED:         return HW_MIN(hw_signed(a, size), hw_signed(b, size));
    case MAX_SIGNED:         return HW_MAX(hw_signed(a, size), hw_signed(b, size));
    case SUM_DIFFERENCES:    return sum_differences(a, b);
    case SHIFT_LEFT:         return b < 64 ? a << b : 0;
    case SHIFT_RIGHT:        return b < 64 ? a >> b : 0;
    case SHIFT_RIGHT_SIGNED: return hw_signed(a, size) >> HW_MIN(b, 63);
    }
    // clang-format on
    __builtin_unreachable();
}

static void each_pair(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = op->operands[0].size, size = op->element;
    bool cancels = op->variant <= LAST_CANCELLING && hw_is_same_register(hw_left(op), hw_right(op));
    struct hw_vector a = hw_get_vector(emu, hw_left(op), cancels ? 0 : width);
    struct hw_vector b = hw_get_vector(emu, hw_right(op), cancels ? 0 : width);
    for (unsigned i = 0; i < width / size; i++)
        hw_set_element(&a, i, size,
                       apply(op->variant, hw_element(&a, i, size), hw_element(&b, i, size), size));
    hw_put_vector(emu, op, &a);
}

// The immediate is a truth table, indexed by a bit of each of the three operands.
static void ternary_logic(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = op->operands[0].size;
    struct hw_vector inputs[3], result = {0};
    for (unsigned i = 0; i < 3; i++)
        inputs[i] = hw_get_vector(emu, &op->operands[i], width);
    for (unsigned row = 0; row < 8; row++)
        for (unsigned at = 0; op->selector >> row & 1 && at < width; at++) {
            uint8_t matches = UINT8_MAX;
            for (unsigned i = 0; i < 3; i++)
                matches &= row & 4 >> i ? inputs[i].bytes[at] : ~inputs[i].bytes[at];
            result.bytes[at] |= matches;
        }
    hw_put_vector(emu, op, &result);
}

// The count is the immediate, or else the low quadword of one more operand.
static void shift_each(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = op->operands[0].size, size = op->element;
    bool by_immediate = op->count == 1 + op->clears_upper;
    struct hw_vector a = hw_get_vector(emu, by_immediate ? hw_right(op) : hw_left(op), width);
    uint64_t count = op->selector;
    if (!by_immediate) {
        struct hw_vector b = hw_get_vector(emu, hw_right(op), 8);
        count = hw_element(&b, 0, 8);
    }
    for (unsigned i = 0; i < width / size; i++)
        hw_set_element(&a, i, size, apply(op->variant, hw_element(&a, i, size), count, size));
    hw_put_vector(emu, op, &a);
}

enum { UNSIGNED, SIGNED };

// The variant holds the signedness, and above it the size of a source element.
static void extend_each(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned count = op->operands[0].size / op->element, from = op->variant >> 1;
    struct hw_vector source = hw_get_vector(emu, hw_right(op), count * from), result = {0};
    for (unsigned i = 0; i < count; i++) {
        uint64_t value = hw_element(&source, i, from);
        hw_set_element(&result, i, op->element,
                       op->variant & SIGNED ? (uint64_t)hw_signed(value, from) : value);
    }
    hw_put_vector(emu, op, &result);
}

// Narrows signed elements with saturation. Each 16 bytes take half from either source.
static void pack(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = op->operands[0].size, size = op->element, half = 8 / size;
    struct hw_vector sources[] = {hw_get_vector(emu, hw_left(op), width),
                                  hw_get_vector(emu, hw_right(op), width)},
                     result = {0};
    int64_t most = (int64_t)hw_ones(8 * size - op->variant);
    int64_t least = op->variant == SIGNED ? -most - 1 : 0;
    for (unsigned i = 0; i < width / size; i++) {
        unsigned from = i / (2 * half) * half + i % half;
        int64_t value = hw_signed(hw_element(&sources[i / half % 2], from, 2 * size), 2 * size);
        hw_set_element(&result, i, size, HW_MIN(HW_MAX(value, least), most));
    }
    hw_put_vector(emu, op, &result);
}

static void gather_signs(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = hw_right(op)->size;
    struct hw_vector source = hw_get_vector(emu, hw_right(op), width);
    uint64_t signs = 0;
    for (unsigned i = 0; i < width / op->element; i++)
        signs |= (uint64_t)(source.bytes[(i + 1) * op->element - 1] >> 7) << i;
    hw_put(emu, &op->operands[0], signs);
}

// With an element size, only the sign bits count.
static void test_bits(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = op->operands[0].size, both = 0, right_only = 0;
    struct hw_vector a = hw_get_vector(emu, hw_left(op), width);
    struct hw_vector b = hw_get_vector(emu, hw_right(op), width);
    for (unsigned i = 0; i < width; i++) {
        unsigned tested = !op->element ? 0xff : (i + 1) % op->element ? 0 : 0x80;
        both |= a.bytes[i] & b.bytes[i] & tested;
        right_only |= ~a.bytes[i] & b.bytes[i] & tested;
    }
    hw_put_flags(emu, HW_STATUS_FLAGS, HW_ZF * !both | HW_CF * !right_only);
}

// A product without carries, of the quadword that the immediate picks from either source.
static void multiply_polynomials(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = op->operands[0].size;
    struct hw_vector a = hw_get_vector(emu, hw_left(op), width), result = {0};
    struct hw_vector b = hw_get_vector(emu, hw_right(op), width);
    for (unsigned i = 0; i < width / 8; i += 2) {
        unsigned __int128 factor = hw_element(&a, i + (op->selector & 1), 8), product = 0;
        for (uint64_t bits = hw_element(&b, i + (op->selector >> 4 & 1), 8); bits; bits &= bits - 1)
            product ^= factor << __builtin_ctzll(bits);
        memcpy(result.bytes + 8 * i, &product, sizeof product);
    }
    hw_put_vector(emu, op, &result);
}

// clang-format off
#define B_W(name, ...) HW_SSE(name##B, __VA_ARGS__, 1), HW_SSE(name##W, __VA_ARGS__, 2)
#define W_D(name, ...) HW_SSE(name##W, __VA_ARGS__, 2), HW_SSE(name##D, __VA_ARGS__, 4)
#define B_W_D(name, ...) B_W(name, __VA_ARGS__), HW_SSE(name##D, __VA_ARGS__, 4)
#define W_D_Q(name, ...) W_D(name, __VA_ARGS__), HW_SSE(name##Q, __VA_ARGS__, 8)
#define B_W_D_Q(name, ...) B_W_D(name, __VA_ARGS__), HW_SSE(name##Q, __VA_ARGS__, 8)
#define LOGIC(name, operation) \
    HW_SSE(P##name, each_pair, operation, 8), \
    HW_SSE(name##PS, each_pair, operation, 8), HW_SSE(name##PD, each_pair, operation, 8), \
    HW_RULE(VP##name##D, each_pair, operation, 8), HW_RULE(VP##name##Q, each_pair, operation, 8)
#define EXTEND(sizes, from, to) \
    HW_SSE(PMOVZX##sizes, extend_each, (from) << 1 | UNSIGNED, to), \
    HW_SSE(PMOVSX##sizes, extend_each, (from) << 1 | SIGNED, to)
// clang-format on

const struct hw_rule hw_lane_rules[] = {
    LOGIC(AND, AND),
    LOGIC(ANDN, AND_NOT),
    LOGIC(OR, OR),
    LOGIC(XOR, XOR),
    HW_RULE(VPTERNLOGD, ternary_logic),
    HW_RULE(VPTERNLOGQ, ternary_logic),
    B_W_D_Q(PADD, each_pair, ADD),
    B_W_D_Q(PSUB, each_pair, SUBTRACT),
    B_W(PADDUS, each_pair, ADD_CLAMPED),
    B_W(PSUBUS, each_pair, SUBTRACT_CLAMPED),
    B_W_D_Q(PCMPEQ, each_pair, EQUAL),
    B_W_D_Q(PCMPGT, each_pair, GREATER),
    B_W_D(PMINU, each_pair, MIN),
    B_W_D(PMAXU, each_pair, MAX),
    B_W_D(PMINS, each_pair, MIN_SIGNED),
    B_W_D(PMAXS, each_pair, MAX_SIGNED),
    W_D(PMULL, each_pair, MULTIPLY),
    HW_SSE(PMULUDQ, each_pair, MULTIPLY_HALVES, 8),
    HW_SSE(PMULHUW, each_pair, MULTIPLY_HIGH, 2),
    HW_SSE(PSADBW, each_pair, SUM_DIFFERENCES, 8),
    HW_RULE(VPSLLVD, each_pair, SHIFT_LEFT, 4),
    HW_RULE(VPSLLVQ, each_pair, SHIFT_LEFT, 8),
    HW_RULE(VPSRLVD, each_pair, SHIFT_RIGHT, 4),
    HW_RULE(VPSRLVQ, each_pair, SHIFT_RIGHT, 8),
    HW_RULE(VPSRAVD, each_pair, SHIFT_RIGHT_SIGNED, 4),
    W_D_Q(PSLL, shift_each, SHIFT_LEFT),
    W_D_Q(PSRL, shift_each, SHIFT_RIGHT),
    W_D(PSRA, shift_each, SHIFT_RIGHT_SIGNED),
    EXTEND(BW, 1, 2),
    EXTEND(BD, 1, 4),
    EXTEND(BQ, 1, 8),
    EXTEND(WD, 2, 4),
    EXTEND(WQ, 2, 8),
    EXTEND(DQ, 4, 8),
    HW_SSE(PACKUSWB, pack, UNSIGNED, 1),
    HW_SSE(PACKUSDW, pack, UNSIGNED, 2),
    HW_SSE(PACKSSWB, pack, SIGNED, 1),
    HW_SSE(PACKSSDW, pack, SIGNED, 2),
    HW_SSE(PMOVMSKB, gather_signs, 0, 1),
    HW_SSE(MOVMSKPS, gather_signs, 0, 4),
    HW_SSE(MOVMSKPD, gather_signs, 0, 8),
    HW_SSE(PTEST, test_bits),
    HW_RULE(VTESTPS, test_bits, 0, 4),
    HW_RULE(VTESTPD, test_bits, 0, 8),
    HW_SSE(PCLMULQDQ, multiply_polynomials),
    {0},
};
