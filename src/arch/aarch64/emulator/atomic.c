// Atomic and exclusive accesses. No other thread writes to the view, so none of them is ever
// contended. A variant is the number of registers that are moved.
#include "arch/aarch64/emulator/access.h"

// For each register.
static unsigned access_size(uint32_t word, unsigned count)
{
    return count == 2 ? 4U << bit(word, 30) : 1U << field(word, 30, 2);
}

static ACTION(load_exclusive)
{
    unsigned size = access_size(word, variant);
    uint64_t address = emu->cpu.exclusive = get_sp(emu, RN);
    if (!is_known(emu))
        return;
    for (unsigned i = 0; i < variant; i++)
        put(emu, i ? RA : RD, load(emu, address + i * size, size));
}

// Stopping a thread ends its claim, so a burst that starts within the pair goes round once more.
static ACTION(store_exclusive)
{
    unsigned size = access_size(word, variant);
    uint64_t address = get_sp(emu, RN);
    if (!is_known(emu))
        return;
    bool fails = address != emu->cpu.exclusive;
    for (unsigned i = 0; !fails && i < variant; i++)
        store(emu, address + i * size, size, get(emu, i ? RA : RD));
    emu->tainted = false;
    emu->cpu.exclusive = 0;
    put(emu, RM, fails);
}

static ACTION(compare_and_swap)
{
    unsigned size = access_size(word, variant);
    uint64_t address = get_sp(emu, RN), old[2], new[2];
    if (!is_known(emu))
        return;
    bool is_equal = true;
    for (unsigned i = 0; i < variant; i++) {
        old[i] = load(emu, address + i * size, size);
        new[i] = get(emu, RD + i);
        is_equal &= old[i] == (get(emu, RM + i) & ones(8 * size));
    }
    for (unsigned i = 0; i < variant; i++) {
        store(emu, address + i * size, size, is_equal ? new[i] : old[i]);
        put(emu, RM + i, old[i]);
    }
}

enum operation { ADD, CLEAR, EOR, SET, SMAX, SMIN, UMAX, UMIN, SWAP };

static uint64_t updated(enum operation operation, uint64_t old, uint64_t value, unsigned width)
{
    bool is_greater = operation < UMAX ? sign_extend(value, width) > sign_extend(old, width)
                                       : (value & ones(width)) > old;
    // clang-format off
    switch (operation) {
    case ADD:              return old + value;
    case CLEAR:            return old & ~value;
    case EOR:              return old ^ value;
    case SET:              return old | value;
    case SMAX: case UMAX:  return is_greater ? value : old;
    case SMIN: case UMIN:  return is_greater ? old : value;
    default:               return value;
    }
    // clang-format on
}

static ACTION(read_and_modify)
{
    unsigned size = access_size(word, 1);
    uint64_t address = get_sp(emu, RN);
    if (!is_known(emu))
        return;
    uint64_t old = load(emu, address, size), value = get(emu, RM);
    store(emu, address, size, updated(field(word, 12, 4), old, value, 8 * size));
    put(emu, RD, old);
}

// clang-format off
const struct hw_a64_rule hw_a64_atomic_rules[] = {
    {"ss 001000 0 1 0 11111 o 11111 nnnnn ttttt",     load_exclusive, 1},
    {"1s 001000 0 1 1 11111 o uuuuu nnnnn ttttt",     load_exclusive, 2},
    {"ss 001000 0 0 0 sssss o 11111 nnnnn ttttt",     store_exclusive, 1},
    {"1s 001000 0 0 1 sssss o uuuuu nnnnn ttttt",     store_exclusive, 2},
    {"ss 001000 1 L 1 sssss o 11111 nnnnn ttttt",     compare_and_swap, 1},
    {"0s 001000 0 L 1 ssss0 o 11111 nnnnn tttt0",     compare_and_swap, 2},
    {"ss 111000 A R 1 sssss 0ooo 00 nnnnn ttttt",     read_and_modify},
    {"ss 111000 A R 1 sssss 1000 00 nnnnn ttttt",     read_and_modify},
    {0},
};
// clang-format on
