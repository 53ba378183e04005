// The instructions of AVX-512 that name a mask register, as far as string functions use them.
#include "arch/x86/emulator/access.h"

// An element size here is that of the part of a mask register that counts.
static uint64_t get_mask(struct hw_emulator *emu, const struct hw_emu_op *op,
                         const struct hw_operand *operand)
{
    return hw_unsigned(hw_get(emu, operand), op->element);
}

enum { MOVE, NOT, AND, AND_NOT, OR, XOR, XOR_NOT, ADD, JOIN };

static uint64_t apply(unsigned operation, uint64_t a, uint64_t b, unsigned size)
{
    const uint64_t results[] = {
        [MOVE] = b,         [NOT] = ~b,    [AND] = a & b,
        [AND_NOT] = ~a & b, [OR] = a | b,  [XOR] = a ^ b,
        [XOR_NOT] = ~a ^ b, [ADD] = a + b, [JOIN] = a << 4 * size | (b & hw_ones(4 * size)),
    };
    return hw_unsigned(results[operation], size);
}

static void combine(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t a = op->count == 3 ? get_mask(emu, op, hw_left(op)) : 0;
    uint64_t b = get_mask(emu, op, hw_right(op));
    hw_put(emu, &op->operands[0], apply(op->variant, a, b, op->element));
}

static void test_masks(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t a = get_mask(emu, op, hw_left(op)), b = get_mask(emu, op, hw_right(op));
    uint64_t result = apply(op->variant, a, b, op->element);
    uint64_t rest = op->variant == OR ? hw_unsigned(~result, op->element) : ~a & b;
    hw_put_flags(emu, HW_STATUS_FLAGS, HW_ZF * !result | HW_CF * !rest);
}

// The first four are predicates of an immediate, in which 4 stands for the opposite.
enum { EQUAL, LESS, LESS_OR_EQUAL, NEVER, OPPOSITE, DISJOINT = 8, BY_IMMEDIATE = 16, SIGNED = 32 };

static void compare_to_mask(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = hw_left(op)->size, size = op->element;
    unsigned test = op->variant & BY_IMMEDIATE ? op->selector & 7 : op->variant & 15;
    struct hw_vector left = hw_peek_vector(emu, hw_left(op));
    struct hw_vector right = hw_peek_vector(emu, hw_right(op));
    uint64_t wanted = op->is_masked ? hw_get(emu, HW_REGISTER(op->mask.reg, 8)) : UINT64_MAX;
    uint64_t bias = op->variant & SIGNED ? (uint64_t)1 << (8 * size - 1) : 0, mask = 0;
    for (unsigned i = 0; i < width / size; i++) {
        if (!(wanted >> i & 1))
            continue;
        emu->tainted |= ((left.unknown | right.unknown) >> i * size & hw_ones(size)) != 0;
        uint64_t a = hw_element(&left, i, size) ^ bias, b = hw_element(&right, i, size) ^ bias;
        const bool holds[] = {
            [EQUAL] = a == b, [LESS] = a < b, [LESS_OR_EQUAL] = a <= b, [DISJOINT] = !(a & b)};
        mask |= (uint64_t)(holds[test & ~OPPOSITE] != !!(test & OPPOSITE)) << i;
    }
    hw_put(emu, &op->operands[0], mask);
}

// clang-format off
#define EACH_SIZE(name, ...) \
    HW_RULE(name##B, __VA_ARGS__, 1), HW_RULE(name##W, __VA_ARGS__, 2), \
    HW_RULE(name##D, __VA_ARGS__, 4), HW_RULE(name##Q, __VA_ARGS__, 8)
// clang-format on

const struct hw_rule hw_mask_rules[] = {
    EACH_SIZE(VPCMP, compare_to_mask, BY_IMMEDIATE | SIGNED),
    EACH_SIZE(VPCMPU, compare_to_mask, BY_IMMEDIATE),
    EACH_SIZE(VPCMPEQ, compare_to_mask, EQUAL),
    EACH_SIZE(VPCMPGT, compare_to_mask, OPPOSITE | LESS_OR_EQUAL | SIGNED),
    EACH_SIZE(VPTESTM, compare_to_mask, OPPOSITE | DISJOINT),
    EACH_SIZE(VPTESTNM, compare_to_mask, DISJOINT),
    EACH_SIZE(KMOV, combine, MOVE),
    EACH_SIZE(KNOT, combine, NOT),
    EACH_SIZE(KAND, combine, AND),
    EACH_SIZE(KANDN, combine, AND_NOT),
    EACH_SIZE(KOR, combine, OR),
    EACH_SIZE(KXOR, combine, XOR),
    EACH_SIZE(KXNOR, combine, XOR_NOT),
    EACH_SIZE(KADD, combine, ADD),
    HW_RULE(KUNPCKBW, combine, JOIN, 2),
    HW_RULE(KUNPCKWD, combine, JOIN, 4),
    HW_RULE(KUNPCKDQ, combine, JOIN, 8),
    EACH_SIZE(KORTEST, test_masks, OR),
    EACH_SIZE(KTEST, test_masks, AND),
    {0},
};
