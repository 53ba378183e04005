// Shifts, rotations, bit tests, bit counts and the BMI instructions.
#include "arch/x86/emulator/flags.h"

enum { LEFT, RIGHT, RIGHT_SIGNED, ROTATE_LEFT, ROTATE_RIGHT };

static unsigned shift_count(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    return hw_get(emu, hw_right(op)) & (op->operands[0].size == 8 ? 63 : 31);
}

static uint64_t shifted(uint64_t value, unsigned count, unsigned kind, unsigned size)
{
    unsigned bits = 8 * size;
    if (kind == LEFT)
        return value << count;
    if (kind == RIGHT)
        return value >> count;
    if (kind == RIGHT_SIGNED)
        return hw_signed(value, size) >> count;
    unsigned left = (kind == ROTATE_LEFT ? count : -count) % bits;
    return left ? value << left | value >> (bits - left) : value;
}

// OF holds for a count of 1. For any other, the decoder marks it as undefined.
static void shift(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0];
    unsigned size = target->size, count = shift_count(emu, op);
    bool changes_flags = count || emu->tainted;
    uint64_t value = hw_get(emu, target), result = shifted(value, count, op->variant, size);
    hw_put(emu, target, result);
    if (!changes_flags)
        return;
    uint32_t overflow = HW_OF * hw_sign(value ^ result, size);
    if (op->variant >= ROTATE_LEFT) {
        bool carry = op->variant == ROTATE_LEFT ? result & 1 : hw_sign(result, size);
        hw_put_flags(emu, HW_CF | HW_OF, HW_CF * carry | overflow);
        return;
    }
    uint64_t before_last = shifted(value, (count - 1) & 63, op->variant, size);
    bool carry = op->variant == LEFT ? hw_sign(before_last, size) : before_last & 1;
    hw_put_flags(emu, HW_STATUS_FLAGS, hw_result_flags(result, size) | HW_CF * carry | overflow);
    if (count >= 8 * size)
        emu->cpu.unknown_flags |= HW_CF;
}

static void shift_without_flags(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned count = shift_count(emu, op);
    hw_put(emu, &op->operands[0],
           shifted(hw_get(emu, &op->operands[1]), count, op->variant, op->operands[0].size));
}

static void shift_double(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    const struct hw_operand *target = &op->operands[0];
    unsigned bits = 8 * target->size, count = shift_count(emu, op);
    uint64_t value = hw_get(emu, target), fill = hw_get(emu, &op->operands[1]);
    emu->tainted |= count >= bits; // undefined
    if (count && !emu->tainted) {
        bool carry = value >> (op->variant == LEFT ? bits - count : count - 1) & 1;
        value = op->variant == LEFT ? value << count | fill >> (bits - count)
                                    : value >> count | fill << (bits - count);
        hw_put_flags(emu, HW_STATUS_FLAGS, hw_result_flags(value, target->size) | HW_CF * carry);
    } else if (emu->tainted) {
        hw_put_flags(emu, HW_STATUS_FLAGS, 0);
    }
    hw_put(emu, target, value);
}

enum { KEEP, SET, RESET, FLIP };

static void test_bit(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    struct hw_operand target = op->operands[0];
    uint64_t number = hw_get(emu, &op->operands[1]);
    if (target.kind == HW_IN_MEMORY && op->operands[1].kind == HW_IN_REGISTER) {
        if (emu->tainted) // the number reaches beyond the operand, so it is part of the address
            hw_halt(emu, HW_HALT_UNKNOWN);
        target.value += (uint64_t)(hw_signed(number, target.size) >> 3) & -(uint64_t)target.size;
    }
    uint64_t value = hw_get(emu, &target), bit = (uint64_t)1 << number % (8 * target.size);
    hw_put_flags(emu, HW_CF, value & bit ? HW_CF : 0);
    if (op->variant != KEEP)
        hw_put(emu, &target,
               op->variant == SET     ? value | bit
               : op->variant == RESET ? value & ~bit
                                      : value ^ bit);
}

enum { TRAILING, LEADING };

// Given zero, BSF and BSR leave their destination as it is.
static void scan_bits(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t value = hw_get(emu, &op->operands[1]);
    hw_put_flags(emu, HW_ZF, value ? 0 : HW_ZF);
    if (emu->tainted)
        emu->cpu.unknown[op->operands[0].reg] = UINT8_MAX;
    else if (value)
        hw_put(emu, &op->operands[0],
               op->variant == TRAILING ? __builtin_ctzll(value) : 63 - __builtin_clzll(value));
}

static void count_zeros(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t value = hw_get(emu, &op->operands[1]);
    unsigned count = 8 * op->operands[0].size;
    if (value)
        count = op->variant == TRAILING ? (unsigned)__builtin_ctzll(value)
                                        : __builtin_clzll(value) - (64 - count);
    hw_put_flags(emu, HW_CF | HW_ZF, HW_CF * !value | HW_ZF * !count);
    hw_put(emu, &op->operands[0], count);
}

static void count_ones(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t value = hw_get(emu, &op->operands[1]);
    hw_put_flags(emu, HW_STATUS_FLAGS, HW_ZF * !value);
    hw_put(emu, &op->operands[0], __builtin_popcountll(value));
}

static void swap_bytes(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned size = op->operands[0].size;
    emu->tainted = op->count == 1 && size == 2; // undefined
    hw_put(emu, &op->operands[0], __builtin_bswap64(hw_get(emu, hw_right(op))) >> (64 - 8 * size));
}

static void put_with_flags(struct hw_emulator *emu, const struct hw_emu_op *op, uint64_t result,
                           bool carry)
{
    const struct hw_operand *target = &op->operands[0];
    hw_put_flags(emu, HW_STATUS_FLAGS, hw_result_flags(result, target->size) | HW_CF * carry);
    hw_put(emu, target, result);
}

static void and_not(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    put_with_flags(emu, op, ~hw_get(emu, hw_left(op)) & hw_get(emu, hw_right(op)), false);
}

enum { ISOLATE, MASK_UP_TO, CLEAR };

static void lowest_bit(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t value = hw_get(emu, &op->operands[1]);
    if (op->variant == ISOLATE)
        put_with_flags(emu, op, value & -value, value != 0);
    else
        put_with_flags(emu, op, op->variant == CLEAR ? value & (value - 1) : value ^ (value - 1),
                       value == 0);
}

static void zero_high_bits(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint8_t kept = (uint8_t)hw_get(emu, hw_right(op));
    put_with_flags(emu, op, hw_get(emu, hw_left(op)) & hw_ones(kept),
                   kept >= 8 * op->operands[0].size);
}

static void extract_field(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t value = hw_get(emu, hw_left(op)), control = hw_get(emu, hw_right(op));
    uint8_t start = (uint8_t)control, length = (uint8_t)(control >> 8);
    put_with_flags(emu, op, start < 64 ? value >> start & hw_ones(length) : 0, false);
}

enum { DEPOSIT, EXTRACT };

static void move_by_mask(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t value = hw_get(emu, hw_left(op)), mask = hw_get(emu, hw_right(op)), result = 0;
    for (uint64_t packed = 1; mask; mask &= mask - 1, packed <<= 1) {
        uint64_t spread = mask & -mask;
        if (value & (op->variant == DEPOSIT ? packed : spread))
            result |= op->variant == DEPOSIT ? spread : packed;
    }
    hw_put(emu, &op->operands[0], result);
}

static void crc32c(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t crc = (uint32_t)hw_get(emu, &op->operands[0]) ^ hw_get(emu, &op->operands[1]);
    for (unsigned i = 0; i < 8U * op->operands[1].size; i++)
        crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
    hw_put(emu, &op->operands[0], crc);
}

const struct hw_rule hw_bit_rules[] = {
    HW_RULE(SHL, shift, LEFT),
    HW_RULE(SHR, shift, RIGHT),
    HW_RULE(SAR, shift, RIGHT_SIGNED),
    HW_RULE(ROL, shift, ROTATE_LEFT),
    HW_RULE(ROR, shift, ROTATE_RIGHT),
    HW_RULE(SHLX, shift_without_flags, LEFT),
    HW_RULE(SHRX, shift_without_flags, RIGHT),
    HW_RULE(SARX, shift_without_flags, RIGHT_SIGNED),
    HW_RULE(RORX, shift_without_flags, ROTATE_RIGHT),
    HW_RULE(SHLD, shift_double, LEFT),
    HW_RULE(SHRD, shift_double, RIGHT),
    HW_RULE(BT, test_bit, KEEP),
    HW_RULE(BTS, test_bit, SET),
    HW_RULE(BTR, test_bit, RESET),
    HW_RULE(BTC, test_bit, FLIP),
    HW_RULE(BSF, scan_bits, TRAILING),
    HW_RULE(BSR, scan_bits, LEADING),
    HW_RULE(TZCNT, count_zeros, TRAILING),
    HW_RULE(LZCNT, count_zeros, LEADING),
    HW_RULE(POPCNT, count_ones),
    HW_RULE(BSWAP, swap_bytes),
    HW_RULE(MOVBE, swap_bytes),
    HW_RULE(ANDN, and_not),
    HW_RULE(BLSI, lowest_bit, ISOLATE),
    HW_RULE(BLSMSK, lowest_bit, MASK_UP_TO),
    HW_RULE(BLSR, lowest_bit, CLEAR),
    HW_RULE(BZHI, zero_high_bits),
    HW_RULE(BEXTR, extract_field),
    HW_RULE(PDEP, move_by_mask, DEPOSIT),
    HW_RULE(PEXT, move_by_mask, EXTRACT),
    HW_RULE(CRC32, crc32c),
    {0},
};
