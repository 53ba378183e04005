// Branches.
#include "arch/aarch64/emulator/access.h"

static inline void jump_if(struct hw_a64_emulator *emu, bool is_taken, uint64_t target)
{
    if (is_known(emu) && is_taken) {
        *emu->next_branch++ = (struct hw_taken_branch){emu->cpu.pc, target};
        emu->next_pc = target;
    }
}

static inline uint64_t target_of(const struct hw_a64_emulator *emu, uint32_t word, unsigned low,
                                 unsigned width)
{
    return emu->cpu.pc + 4 * signed_field(word, low, width);
}

enum { LINKS = 1, AUTHENTICATES = 2, TO_LR = 4 };

static ACTION(branch)
{
    if (variant & LINKS)
        put(emu, HW_A64_LR, emu->next_pc);
    jump_if(emu, true, target_of(emu, word, 0, 26));
}

static ACTION(branch_on_flags)
{
    jump_if(emu, holds(emu, field(word, 0, 4)), target_of(emu, word, 5, 19));
}

static ACTION(branch_on_zero)
{
    bool is_set = get(emu, RD) << (64 - WIDTH);
    jump_if(emu, is_set == bit(word, 24), target_of(emu, word, 5, 19));
}

static ACTION(branch_on_bit)
{
    bool is_set = get(emu, RD) >> (bit(word, 31) << 5 | field(word, 19, 5)) & 1;
    jump_if(emu, is_set == bit(word, 24), target_of(emu, word, 5, 14));
}

static ACTION(branch_to_register)
{
    uint64_t target = get(emu, variant & TO_LR ? HW_A64_LR : RN);
    if (variant & AUTHENTICATES)
        target = stripped(emu, target, emu->cpu.code_signature);
    if (variant & LINKS)
        put(emu, HW_A64_LR, emu->next_pc);
    jump_if(emu, true, untagged(target));
}

// clang-format off
const struct hw_a64_rule hw_a64_control_rules[] = {
    {"0 00101 iiiiiiiiiiiiiiiiiiiiiiiiii",          branch},
    {"1 00101 iiiiiiiiiiiiiiiiiiiiiiiiii",          branch, LINKS},
    {"01010100 iiiiiiiiiiiiiiiiiii o cccc",         branch_on_flags},
    {"w 011010 o iiiiiiiiiiiiiiiiiii ttttt",        branch_on_zero},
    {"b 011011 o bbbbb iiiiiiiiiiiiii ttttt",       branch_on_bit},
    {"1101011 00 o0 11111 000000 nnnnn 00000",      branch_to_register}, // br, ret
    {"1101011 00 01 11111 000000 nnnnn 00000",      branch_to_register, LINKS},
    {"1101011 Z0 00 11111 00001 k nnnnn mmmmm",     branch_to_register, AUTHENTICATES},
    {"1101011 Z0 01 11111 00001 k nnnnn mmmmm",     branch_to_register, AUTHENTICATES | LINKS},
    {"1101011 00 10 11111 00001 k 11111 mmmmm",     branch_to_register, AUTHENTICATES | TO_LR},
    {0},
};
// clang-format on
