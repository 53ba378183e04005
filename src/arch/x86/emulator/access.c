#include "arch/x86/emulator/access.h"

static uint64_t load(struct hw_emulator *emu, const struct hw_operand *operand, void *data)
{
    uint64_t address = hw_address(emu, operand), unknown = 0;
    if (!emu->halt && !hw_view_read(&emu->view, address, data, operand->size, &unknown))
        hw_halt(emu, HW_HALT_FAULT);
    return unknown;
}

static void store(struct hw_emulator *emu, const struct hw_operand *operand, const void *data,
                  uint64_t unknown)
{
    uint64_t address = hw_address(emu, operand);
    if (!emu->halt && !hw_view_write(&emu->view, address, data, operand->size, unknown))
        hw_halt(emu, HW_HALT_FAULT);
}

static inline uint8_t *plain_word(struct hw_emulator *emu, const struct hw_operand *operand)
{
    uint64_t address = hw_address(emu, operand);
    return emu->halt ? NULL : hw_view_word(&emu->view, address);
}

uint64_t hw_get_memory(struct hw_emulator *emu, const struct hw_operand *operand)
{
    const uint8_t *word = plain_word(emu, operand);
    if (word)
        return hw_unsigned(hw_load64(word), operand->size);
    uint64_t value = 0;
    if (load(emu, operand, &value))
        emu->tainted = true;
    return value;
}

void hw_put_memory(struct hw_emulator *emu, const struct hw_operand *operand, uint64_t value)
{
    uint8_t *word = emu->tainted ? NULL : plain_word(emu, operand);
    if (word) {
        uint64_t old = hw_load64(word), merged = old ^ hw_unsigned(old ^ value, operand->size);
        memcpy(word, &merged, sizeof merged);
    } else {
        store(emu, operand, &value, emu->tainted ? UINT64_MAX : 0);
    }
}

struct hw_vector hw_peek_vector(struct hw_emulator *emu, const struct hw_operand *operand)
{
    struct hw_vector value = {0};
    if (operand->kind == HW_IN_MEMORY) {
        value.unknown = load(emu, operand, value.bytes);
    } else if (operand->kind == HW_IN_VECTOR) {
        memcpy(value.bytes, emu->cpu.vectors[operand->reg].bytes, operand->size);
        value.unknown = emu->cpu.vectors[operand->reg].unknown;
    } else {
        memcpy(value.bytes, &emu->cpu.registers[operand->reg], operand->size);
        value.unknown = emu->cpu.unknown[operand->reg];
    }
    value.unknown &= hw_ones(operand->size);
    return value;
}

struct hw_vector hw_get_vector(struct hw_emulator *emu, const struct hw_operand *operand,
                               unsigned size)
{
    struct hw_vector value = hw_peek_vector(emu, operand);
    if (value.unknown & hw_ones(size))
        emu->tainted = true;
    value.unknown = 0;
    return value;
}

static struct hw_vector masked(struct hw_emulator *emu, const struct hw_emu_op *op,
                               const struct hw_vector *value)
{
    struct hw_vector result = {0};
    if (!op->mask.zeroes)
        result = hw_peek_vector(emu, &op->operands[0]);
    uint64_t mask = hw_get(emu, HW_REGISTER(op->mask.reg, 8));
    for (unsigned i = 0; i < op->operands[0].size; i++)
        if (mask >> i / op->mask.element & 1) {
            result.bytes[i] = value->bytes[i];
            result.unknown ^= (result.unknown ^ value->unknown) & (uint64_t)1 << i;
        }
    return result;
}

void hw_put_vector(struct hw_emulator *emu, const struct hw_emu_op *op,
                   const struct hw_vector *value)
{
    const struct hw_operand *target = &op->operands[0];
    struct hw_vector merged;
    if (op->is_masked) {
        merged = masked(emu, op, value);
        value = &merged;
    }
    uint64_t written = hw_ones(target->size);
    uint64_t unknown = emu->tainted ? written : value->unknown & written;
    if (target->kind == HW_IN_MEMORY) {
        store(emu, target, value->bytes, unknown);
    } else if (target->kind == HW_IN_REGISTER) {
        emu->tainted = unknown != 0;
        hw_put(emu, target, hw_load64(value->bytes));
    } else {
        struct hw_vector *reg = &emu->cpu.vectors[target->reg];
        if (op->clears_upper)
            *reg = (struct hw_vector){0};
        memcpy(reg->bytes, value->bytes, target->size);
        reg->unknown = (reg->unknown & ~written) | unknown;
    }
}

void hw_clobber_outputs(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    static const uint8_t anything[HW_VECTOR_SIZE];
    if (op->clobbered.memory.size)
        store(emu, &op->clobbered.memory, anything, UINT64_MAX);
    for (uint32_t left = op->clobbered.registers; left; left &= left - 1)
        emu->cpu.unknown[__builtin_ctz(left)] = UINT8_MAX;
    for (uint32_t left = op->clobbered.vectors; left; left &= left - 1)
        emu->cpu.vectors[__builtin_ctz(left)].unknown = UINT64_MAX;
}

void hw_halt_unsupported(struct hw_emulator *emu, HW_UNUSED const struct hw_emu_op *op)
{
    hw_halt(emu, HW_HALT_UNSUPPORTED);
}
