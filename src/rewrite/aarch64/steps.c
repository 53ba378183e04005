// What AArch64 instructions do with addresses. Arithmetic of 32 bits is taken for numbers'.
#include "rewrite/aarch64/aarch64.h"

enum { NONE = HW_NO_REGISTER };

const struct hw_convention hw_a64_convention = {.arguments = 0x1ff,
                                                .results = 0x3,
                                                .callee_saved = 0xbff80000,
                                                .buffers = 0x3,
                                                .second_argument = 1,
                                                .stack = A64_SP,
                                                .frame = 29};

// For a field in which 31 is not the stack pointer.
static unsigned unless_zero(unsigned reg)
{
    return reg == A64_ZERO ? NONE : reg;
}

static unsigned index_of(uint32_t word, bool is_scaled)
{
    return is_scaled ? HW_SOME_NUMBER : unless_zero(a64_rm(word));
}

// One register of a load or store of `size` bytes.
static void add_access(struct hw_steps *steps, uint32_t word, bool is_load, unsigned data,
                       unsigned size, struct hw_step at)
{
    bool is_vector = a64_bits(word, 26, 1);
    for (unsigned lane = 0; lane < (size == 16 ? 2 : 1); lane++) {
        unsigned reg = is_vector ? hw_lane(data, lane) : unless_zero(data);
        hw_add_step(steps, is_load ? HW_STEP_LOAD : HW_STEP_STORE, size < 8 ? NONE : reg, at.base,
                    at.index, at.constant + 8 * (int64_t)lane)
            ->size = (uint8_t)HW_MIN(size, 8);
    }
    steps->writes |= is_vector && is_load ? (uint64_t)3 << hw_lane(data, 0) : 0;
}

static void describe_pair(struct hw_steps *steps, uint32_t word)
{
    unsigned size = 4u << (a64_bits(word, 26, 1) ? word >> 30 : word >> 31), base = a64_rn(word);
    int64_t offset = a64_signed_bits(word, 15, 7) * size;
    struct hw_step at = {
        .base = HW_SCRATCH, .index = NONE, .constant = a64_bits(word, 23, 2) == 1 ? 0 : offset};
    hw_add_copy(steps, HW_SCRATCH, base); // the first load may replace it
    add_access(steps, word, a64_bits(word, 22, 1), a64_rd(word), size, at);
    at.constant += size;
    add_access(steps, word, a64_bits(word, 22, 1), a64_bits(word, 10, 5), size, at);
    if (a64_bits(word, 23, 1))
        hw_add_step(steps, HW_STEP_SUM, base, base, NONE, offset);
}

static void describe_access(struct hw_steps *steps, uint32_t word, uint64_t address)
{
    bool is_whole_vector = (word & 0x04800000) == 0x04800000;
    bool is_load = a64_bits(word, 22, is_whole_vector ? 1 : 2);
    bool is_prefetch = (word & 0xc4c00000) == 0xc0800000;
    unsigned size = is_whole_vector ? 16 : is_prefetch ? 1 : 1u << (word >> 30);
    unsigned base = a64_rn(word), data = a64_rd(word);
    struct hw_step at = {.base = (uint8_t)base, NONE};
    if (a64_is_literal_load(word)) {
        hw_add_step(steps, HW_STEP_LOAD, word >> 24 == 0x58 ? unless_zero(data) : NONE, NONE, NONE,
                    (int64_t)a64_operand(word, address))
            ->is_relative = true;
    } else if (a64_is_access_low(word)) {
        steps->may_complete_page = true;
        at.constant = a64_low_offset(word);
        add_access(steps, word, is_load, data, size, at);
    } else if ((word & 0x3b200000) == 0x38000000) { // with a signed offset
        int64_t offset = a64_signed_bits(word, 12, 9);
        at.constant = a64_bits(word, 10, 2) == 1 ? 0 : offset;
        add_access(steps, word, is_load, data, size, at);
        if (a64_bits(word, 10, 1))
            hw_add_step(steps, HW_STEP_SUM, base, base, NONE, offset);
    } else if ((word & 0x3b200c00) == 0x38200800) { // with an index
        at.index = (uint8_t)index_of(word, a64_bits(word, 12, 1) && size > 1);
        add_access(steps, word, is_load, data, size, at);
    } else if ((word & 0x3a000000) == 0x28000000) {
        describe_pair(steps, word);
    } else if ((word & 0x3fbf7c00) == 0x089f7c00) { // ldar, stlr
        add_access(steps, word, a64_bits(word, 22, 1), data, 1u << (word >> 30), at);
    } else {
        hw_add_step(steps, HW_STEP_LOAD, NONE, base, NONE, 0);
    }
}

// Unoptimized code compares by subtracting into a register, and then leaves that unused.
static bool is_unused(struct hw_code code, unsigned reg)
{
    if (reg == A64_ZERO || 1u << reg & (0xff | hw_a64_convention.callee_saved))
        return reg == A64_ZERO;
    for (size_t at = A64_SIZE; at <= 16 * A64_SIZE; at += A64_SIZE) {
        uint32_t word = a64_word(code, at);
        struct hw_a64_effects effects = hw_a64_effects_of(word);
        if ((effects.reads | effects.writes) >> reg & 1 || (word & 0x7c000000) == A64_B)
            return !(effects.reads >> reg & 1);
    }
    return true;
}

// add and sub. To compare with a constant is to look for a special value, such as SIG_IGN.
static void describe_sum(struct hw_steps *steps, struct hw_code code, bool has_constant)
{
    uint32_t word = a64_word(code, 0);
    bool subtracts = a64_bits(word, 30, 1), takes_sp = has_constant || a64_bits(word, 21, 1);
    bool compares = steps->sets_flags && is_unused(code, a64_rd(word));
    unsigned reg = takes_sp ? a64_rd(word) : unless_zero(a64_rd(word));
    unsigned base = takes_sp ? a64_rn(word) : unless_zero(a64_rn(word));
    int64_t constant = (int64_t)a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);
    steps->may_complete_page = a64_is_add_low(word);
    if (!has_constant && (compares || subtracts))
        hw_add_step(steps, compares ? HW_STEP_COMPARE : HW_STEP_SUBTRACT, NONE, base,
                    unless_zero(a64_rm(word)), 0);
    else if (!has_constant)
        hw_add_step(steps, HW_STEP_SUM, reg, base, index_of(word, a64_bits(word, 10, 3)), 0);
    else if (!compares)
        hw_add_step(steps, HW_STEP_SUM, reg, base, NONE, subtracts ? -constant : constant);
}

static void describe_integers(struct hw_steps *steps, struct hw_code code)
{
    uint32_t word = a64_word(code, 0), group = a64_bits(word, 21, 8);
    unsigned d = unless_zero(a64_rd(word)), n = unless_zero(a64_rn(word)),
             m = unless_zero(a64_rm(word));
    bool has_constant = a64_bits(word, 23, 6) == 0x22, is_wide = word >> 31;
    bool adds = has_constant || a64_bits(word, 24, 5) == 0x0b;
    bool is_logical = a64_bits(word, 23, 6) == 0x24 || a64_bits(word, 24, 5) == 0x0a;
    steps->sets_flags =
        is_logical ? a64_bits(word, 29, 2) == 3 : (adds || group == 0xd2) && a64_bits(word, 29, 1);
    steps->reads_flags = group == 0xd0 || group == 0xd2 || group == 0xd4; // adc, ccmp, csel
    steps->asks_order = steps->reads_flags && a64_bits(word, 13, 3);
    if (has_constant && steps->sets_flags)
        steps->limit = a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);
    if (a64_is_adr(word) || a64_is_adrp(word))
        hw_add_step(steps, hw_a64_forms_page(word, code.address) ? HW_STEP_PAGE : HW_STEP_SUM, d,
                    NONE, NONE, (int64_t)a64_operand(word, code.address))
            ->is_relative = true;
    else if (a64_is_move(word))
        hw_add_copy(steps, d, m);
    else if ((word & 0x7fe00000) == 0x52800000) // movz
        hw_add_step(steps, HW_STEP_SUM, d, NONE, NONE, a64_bits(word, 5, 16));
    else if (group == 0xd4) // csel
        hw_add_step(steps, HW_STEP_SELECT, d, n, m, 0);
    else if (group == 0xd2 && is_wide && !a64_bits(word, 11, 1)) // ccmp
        hw_add_step(steps, HW_STEP_COMPARE, NONE, n, m, 0);
    else if (adds && is_wide)
        describe_sum(steps, code, has_constant);
    else if (adds && !has_constant && a64_bits(word, 29, 2) == 2) // a short size
        hw_add_step(steps, HW_STEP_SUBTRACT, NONE, n, m, 0)->size = 4;
    else if (word >> 22 == 0x249 && a64_bits(word, 16, 6) > 32) // it rounds down
        hw_add_step(steps, HW_STEP_SUM, a64_rd(word), n, HW_SOME_NUMBER, 0);
    else if (word >> 21 == 0x4d8 || word >> 21 == 0x4d9 || word >> 21 == 0x4dd) // [su]maddl, madd
        hw_add_step(steps, HW_STEP_SUM, d, unless_zero(a64_bits(word, 10, 5)), HW_SOME_NUMBER, 0);
}

// Compilers put two pointers together in a vector, to store or copy both at once.
static void describe_vectors(struct hw_steps *steps, uint32_t word)
{
    unsigned d = a64_rd(word), n = a64_rn(word), lane = a64_bits(word, 20, 1);
    steps->sets_flags = (word & 0xff20fc07) == 0x1e202000; // fcmp
    if ((word & 0xffeffc00) == 0x4e081c00)                 // ins vD.d[lane], xN
        hw_add_copy(steps, hw_lane(d, lane), unless_zero(n));
    else if ((word & 0xffefbc00) == 0x6e080400) // ins vD.d[lane], vN.d[]
        hw_add_copy(steps, hw_lane(d, lane), hw_lane(n, a64_bits(word, 14, 1)));
    else if ((word & 0xffeffc00) == 0x4e083c00) // umov xD, vN.d[lane]
        hw_add_copy(steps, unless_zero(d), hw_lane(n, lane));
    else if (word >> 10 == 0x279980) // fmov xD, dN
        hw_add_copy(steps, unless_zero(d), hw_lane(n, 0));
    else if (word >> 10 == 0x2799c0) // fmov dD, xN
        hw_add_copy(steps, hw_lane(d, 0), unless_zero(n));
    else
        steps->writes |= (uint64_t)3 << hw_lane(d, 0);
}

static void describe_transfer(struct hw_steps *steps, uint32_t word, uint64_t address)
{
    static const uint8_t indirect[8] = {HW_OP_INDIRECT_JUMP, HW_OP_INDIRECT_CALL, HW_OP_RETURN};
    if (!a64_distance_mask(word)) {
        steps->kind = indirect[a64_bits(word, 21, 3)];
        steps->through = (uint8_t)a64_rn(word);
        return;
    }
    steps->target = address + (uint64_t)a64_distance(word);
    steps->kind = a64_bits(word, 26, 5) != 5 ? HW_OP_BRANCH : word >> 31 ? HW_OP_CALL : HW_OP_JUMP;
    steps->reads_flags = word >> 24 == 0x54;
    steps->asks_order = steps->reads_flags && a64_bits(word, 1, 3);
    if (a64_bits(word, 25, 6) == 0x1b && !(word & 0x80f80000)) // of bit 0
        hw_add_step(steps, HW_STEP_TEST, NONE, unless_zero(a64_rd(word)), NONE, 0);
}

void hw_a64_describe(HW_UNUSED const struct hw_binary *binary, struct hw_code code,
                     struct hw_steps *steps)
{
    uint32_t word = a64_word(code, 0);
    *steps = (struct hw_steps){word ? A64_SIZE : 0, .writes = hw_a64_effects_of(word).writes};
    if (a64_is_transfer(word))
        describe_transfer(steps, word, code.address);
    else if (a64_is_access(word))
        describe_access(steps, word, code.address);
    else if (a64_bits(word, 25, 3) == 7)
        describe_vectors(steps, word);
    else
        describe_integers(steps, code);
}
