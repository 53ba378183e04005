// Vector instructions that only move bytes. Unknown bytes move along with the others, so a value
// that is not modelled does not spread to its neighbours in a register or a copied structure.
#include "arch/x86/emulator/access.h"

enum { LANE = 16 }; // most shuffles work on each 16 bytes of a vector separately

// Copies an element of `size` bytes.
static void copy(struct hw_vector *to, unsigned to_index, const struct hw_vector *from,
                 unsigned from_index, unsigned size)
{
    unsigned to_byte = to_index * size, from_byte = from_index * size;
    memcpy(to->bytes + to_byte, from->bytes + from_byte, size);
    to->unknown &= ~(hw_ones(size) << to_byte);
    to->unknown |= (from->unknown >> from_byte & hw_ones(size)) << to_byte;
}

struct sources {
    struct hw_vector at[2];
};

static struct sources peek_both(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    return (struct sources){{hw_peek_vector(emu, hw_left(op)), hw_peek_vector(emu, hw_right(op))}};
}

static unsigned element_count(const struct hw_emu_op *op)
{
    return op->operands[0].size / op->element;
}

static void move(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector value = hw_peek_vector(emu, hw_right(op));
    hw_put_vector(emu, op, &value);
}

static void take_element(struct hw_emulator *emu, const struct hw_emu_op *op, unsigned index)
{
    struct hw_vector source = hw_peek_vector(emu, hw_right(op)), result = {0};
    copy(&result, 0, &source, index % (hw_right(op)->size / op->element), op->element);
    hw_put_vector(emu, op, &result);
}

static void replace_element(struct hw_emulator *emu, const struct hw_emu_op *op, unsigned to,
                            unsigned from)
{
    struct sources sources = peek_both(emu, op);
    copy(&sources.at[0], to % element_count(op), &sources.at[1], from, op->element);
    hw_put_vector(emu, op, &sources.at[0]);
}

static void extract(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    take_element(emu, op, op->selector);
}

static void insert(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    replace_element(emu, op, op->selector, 0);
}

// The immediate names the element to take, its new place, and those to clear.
static void insert_and_clear(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct sources sources = peek_both(emu, op);
    unsigned from = hw_right(op)->kind == HW_IN_VECTOR ? op->selector >> 6 : 0;
    copy(&sources.at[0], op->selector >> 4 & 3, &sources.at[1], from, op->element);
    for (unsigned i = 0; i < 4; i++)
        if (op->selector >> i & 1)
            copy(&sources.at[0], i, &(struct hw_vector){0}, 0, op->element);
    hw_put_vector(emu, op, &sources.at[0]);
}

static void move_low(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    take_element(emu, op, 0);
}

static void move_scalar(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    if (op->operands[0].kind == HW_IN_VECTOR && hw_right(op)->kind == HW_IN_VECTOR)
        replace_element(emu, op, 0, 0);
    else
        take_element(emu, op, 0);
}

enum { LOW, HIGH };

static void move_half(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    if (op->operands[0].kind == HW_IN_MEMORY)
        take_element(emu, op, op->variant);
    else
        replace_element(emu, op, op->variant, 0);
}

static void move_high_to_low(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    replace_element(emu, op, LOW, HIGH);
}

static void broadcast(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector source = hw_peek_vector(emu, hw_right(op)), result = {0};
    for (unsigned i = 0; i < element_count(op); i++)
        copy(&result, i, &source, 0, op->element);
    hw_put_vector(emu, op, &result);
}

static void duplicate(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector source = hw_peek_vector(emu, hw_right(op)), result = {0};
    for (unsigned i = 0; i < element_count(op); i++)
        copy(&result, i, &source, i - i % 2 + op->variant, op->element);
    hw_put_vector(emu, op, &result);
}

static void interleave(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct sources sources = peek_both(emu, op);
    struct hw_vector result = {0};
    unsigned per_lane = LANE / op->element;
    for (unsigned i = 0; i < element_count(op); i++)
        copy(&result, i, &sources.at[i % 2],
             i - i % per_lane + op->variant * per_lane / 2 + i % per_lane / 2, op->element);
    hw_put_vector(emu, op, &result);
}

// The element that the immediate picks from the group of four that `index` is in.
static unsigned one_of_four(const struct hw_emu_op *op, unsigned index)
{
    return index - index % 4 + (op->selector >> index % 4 * 2 & 3);
}

// Of 16-bit elements, only the low or the high group of each lane is permuted.
static void permute_fours(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector source = hw_peek_vector(emu, hw_right(op)), result = source;
    for (unsigned i = 0; i < element_count(op); i++)
        if (op->element != 2 || i / 4 % 2 == op->variant)
            copy(&result, i, &source, one_of_four(op, i), op->element);
    emu->tainted = op->count == 3; // AVX-512 gives the mnemonic to a form with an index vector
    hw_put_vector(emu, op, &result);
}

static void permute_pairs(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector source = hw_peek_vector(emu, hw_right(op)), result = {0};
    for (unsigned i = 0; i < element_count(op); i++)
        copy(&result, i, &source, i - i % 2 + (op->selector >> i & 1), op->element);
    emu->tainted = op->count == 3; // as above
    hw_put_vector(emu, op, &result);
}

static void shuffle_two(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct sources sources = peek_both(emu, op);
    struct hw_vector result = {0};
    for (unsigned i = 0; i < element_count(op); i++)
        if (op->element == 4)
            copy(&result, i, &sources.at[i / 2 % 2], one_of_four(op, i), 4);
        else
            copy(&result, i, &sources.at[i % 2], i - i % 2 + (op->selector >> i & 1), 8);
    hw_put_vector(emu, op, &result);
}

static void shuffle_bytes(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector source = hw_peek_vector(emu, hw_left(op)), result = {0};
    struct hw_vector order = hw_get_vector(emu, hw_right(op), op->operands[0].size);
    for (unsigned i = 0; i < op->operands[0].size; i++)
        if (order.bytes[i] < 0x80)
            copy(&result, i, &source, i - i % LANE + order.bytes[i] % LANE, 1);
    hw_put_vector(emu, op, &result);
}

static void permute_by_vector(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector order = hw_get_vector(emu, hw_left(op), op->operands[0].size);
    struct hw_vector source = hw_peek_vector(emu, hw_right(op)), result = {0};
    for (unsigned i = 0; i < element_count(op); i++)
        copy(&result, i, &source, hw_element(&order, i, 4) % element_count(op), 4);
    hw_put_vector(emu, op, &result);
}

static void permute_lanes(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct sources sources = peek_both(emu, op);
    struct hw_vector result = {0};
    for (unsigned i = 0, choice = op->selector; i < 2; i++, choice >>= 4)
        if (!(choice & 8))
            copy(&result, i, &sources.at[choice >> 1 & 1], choice & 1, LANE);
    hw_put_vector(emu, op, &result);
}

enum { TO_THE_LEFT, TO_THE_RIGHT };

static void shift_bytes(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_vector source = hw_peek_vector(emu, hw_right(op)), result = {0};
    unsigned distance = op->variant == TO_THE_RIGHT ? op->selector : -op->selector;
    for (unsigned i = 0; i < op->operands[0].size; i++)
        if (i % LANE + distance < LANE)
            copy(&result, i, &source, i + distance, 1);
    hw_put_vector(emu, op, &result);
}

static void align_bytes(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct sources sources = peek_both(emu, op);
    struct hw_vector result = {0};
    for (unsigned i = 0; i < op->operands[0].size; i++) {
        unsigned from = i % LANE + op->selector;
        if (from < 2 * LANE)
            copy(&result, i, &sources.at[from < LANE], i - i % LANE + from % LANE, 1);
    }
    hw_put_vector(emu, op, &result);
}

static void blend(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct sources sources = peek_both(emu, op);
    for (unsigned i = 0; i < element_count(op); i++)
        if (op->selector >> i % 8 & 1)
            copy(&sources.at[0], i, &sources.at[1], i, op->element);
    hw_put_vector(emu, op, &sources.at[0]);
}

// The signs that choose are in a fourth operand, or for SSE in XMM0.
static void blend_by_signs(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    static const struct hw_operand xmm0 = {.kind = HW_IN_VECTOR, .size = LANE};
    const struct hw_operand *from = &op->operands[op->clears_upper];
    struct hw_vector result = hw_peek_vector(emu, from), other = hw_peek_vector(emu, from + 1);
    struct hw_vector signs = hw_get_vector(emu, op->clears_upper ? from + 2 : &xmm0, from->size);
    for (unsigned i = 0; i < element_count(op); i++)
        if (hw_sign(hw_element(&signs, i, op->element), op->element))
            copy(&result, i, &other, i, op->element);
    hw_put_vector(emu, op, &result);
}

// The variant is the number of bytes that stay.
static void clear_registers(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    HW_EACH_OF (reg, emu->cpu.vectors, 16) {
        memset(reg->bytes + op->variant, 0, HW_VECTOR_SIZE - op->variant);
        reg->unknown &= hw_ones(op->variant);
    }
}

// clang-format off
#define PS_PD(name, ...) HW_SSE(name##PS, __VA_ARGS__, 4), HW_SSE(name##PD, __VA_ARGS__, 8)
#define I_F(name, suffix, action) \
    HW_RULE(name##I##suffix, action, 0, LANE), HW_RULE(name##F##suffix, action, 0, LANE)
#define EACH_SIZE(rule, name, action) \
    rule(name##B, action, 0, 1), rule(name##W, action, 0, 2), rule(name##D, action, 0, 4), rule(name##Q, action, 0, 8)
#define INTERLEAVE(half, variant) \
    HW_SSE(PUNPCK##half##BW, interleave, variant, 1), HW_SSE(PUNPCK##half##WD, interleave, variant, 2), \
    HW_SSE(PUNPCK##half##DQ, interleave, variant, 4), HW_SSE(PUNPCK##half##QDQ, interleave, variant, 8), \
    PS_PD(UNPCK##half, interleave, variant)
// clang-format on

const struct hw_rule hw_shuffle_rules[] = {
    PS_PD(MOVA, move, 0),
    PS_PD(MOVU, move, 0),
    PS_PD(MOVNT, move, 0),
    HW_SSE(MOVDQA, move),
    HW_SSE(MOVDQU, move),
    HW_SSE(MOVNTDQ, move),
    HW_SSE(MOVNTDQA, move),
    HW_SSE(LDDQU, move),
    HW_RULE(VMOVDQA32, move),
    HW_RULE(VMOVDQA64, move),
    HW_RULE(VMOVDQU8, move),
    HW_RULE(VMOVDQU16, move),
    HW_RULE(VMOVDQU32, move),
    HW_RULE(VMOVDQU64, move),
    HW_SSE(MOVD, move_low, 0, 4),
    HW_SSE(MOVQ, move_low, 0, 8),
    HW_SSE(MOVSS, move_scalar, 0, 4),
    HW_SSE(MOVSD, move_scalar, 0, 8),
    HW_SSE(MOVLPS, move_half, LOW, 8),
    HW_SSE(MOVLPD, move_half, LOW, 8),
    HW_SSE(MOVHPS, move_half, HIGH, 8),
    HW_SSE(MOVHPD, move_half, HIGH, 8),
    HW_SSE(MOVLHPS, move_half, HIGH, 8),
    HW_SSE(MOVHLPS, move_high_to_low, 0, 8),
    EACH_SIZE(HW_SSE, PEXTR, extract),
    EACH_SIZE(HW_SSE, PINSR, insert),
    HW_SSE(EXTRACTPS, extract, 0, 4),
    HW_SSE(INSERTPS, insert_and_clear, 0, 4),
    I_F(VEXTRACT, 128, extract),
    I_F(VINSERT, 128, insert),
    EACH_SIZE(HW_RULE, VPBROADCAST, broadcast),
    HW_RULE(VBROADCASTSS, broadcast, 0, 4),
    HW_RULE(VBROADCASTSD, broadcast, 0, 8),
    I_F(VBROADCAST, 128, broadcast),
    HW_SSE(MOVDDUP, duplicate, LOW, 8),
    HW_SSE(MOVSLDUP, duplicate, LOW, 4),
    HW_SSE(MOVSHDUP, duplicate, HIGH, 4),
    INTERLEAVE(L, LOW),
    INTERLEAVE(H, HIGH),
    HW_SSE(PSHUFLW, permute_fours, LOW, 2),
    HW_SSE(PSHUFHW, permute_fours, HIGH, 2),
    HW_SSE(PSHUFD, permute_fours, 0, 4),
    HW_RULE(VPERMILPS, permute_fours, 0, 4),
    HW_RULE(VPERMILPD, permute_pairs, 0, 8),
    HW_RULE(VPERMQ, permute_fours, 0, 8),
    HW_RULE(VPERMPD, permute_fours, 0, 8),
    PS_PD(SHUF, shuffle_two, 0),
    HW_SSE(PSHUFB, shuffle_bytes),
    HW_RULE(VPERMD, permute_by_vector, 0, 4),
    HW_RULE(VPERMPS, permute_by_vector, 0, 4),
    I_F(VPERM2, 128, permute_lanes),
    HW_SSE(PSLLDQ, shift_bytes, TO_THE_LEFT),
    HW_SSE(PSRLDQ, shift_bytes, TO_THE_RIGHT),
    HW_SSE(PALIGNR, align_bytes),
    PS_PD(BLEND, blend, 0),
    HW_SSE(PBLENDW, blend, 0, 2),
    HW_RULE(VPBLENDD, blend, 0, 4),
    PS_PD(BLENDV, blend_by_signs, 0),
    HW_SSE(PBLENDVB, blend_by_signs, 0, 1),
    HW_RULE(VZEROUPPER, clear_registers, LANE),
    HW_RULE(VZEROALL, clear_registers, 0),
    {0},
};
