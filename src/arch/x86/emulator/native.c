// Vector instructions that the recorder's own CPU computes. Each treats every 16 bytes by
// themselves, so its SSE form serves for all widths.
#include "arch/x86/emulator/access.h"

#ifdef __x86_64__

enum { UNARY = 1, FLOATING = 2 }; // in a rule's `element`

// clang-format off
#define INSTRUCTIONS(X) \
    X(PADDSB, sse2, 0) X(PADDSW, sse2, 0) X(PSUBSB, sse2, 0) X(PSUBSW, sse2, 0) \
    X(PAVGB, sse2, 0) X(PAVGW, sse2, 0) X(PMULHW, sse2, 0) X(PMADDWD, sse2, 0) \
    X(PMULHRSW, ssse3, 0) X(PMADDUBSW, ssse3, 0) X(PMULDQ, sse4.1, 0) \
    X(PSIGNB, ssse3, 0) X(PSIGNW, ssse3, 0) X(PSIGND, ssse3, 0) \
    X(PHADDW, ssse3, 0) X(PHADDD, ssse3, 0) X(PHADDSW, ssse3, 0) \
    X(PHSUBW, ssse3, 0) X(PHSUBD, ssse3, 0) X(PHSUBSW, ssse3, 0) \
    X(PABSB, ssse3, UNARY) X(PABSW, ssse3, UNARY) X(PABSD, ssse3, UNARY) \
    X(PHMINPOSUW, sse4.1, UNARY) X(AESIMC, aes, UNARY) \
    X(AESENC, aes, 0) X(AESENCLAST, aes, 0) X(AESDEC, aes, 0) X(AESDECLAST, aes, 0) \
    X(HADDPS, sse3, FLOATING) X(HSUBPS, sse3, FLOATING) X(ADDSUBPS, sse3, FLOATING) \
    X(HADDPD, sse3, FLOATING) X(HSUBPD, sse3, FLOATING) X(ADDSUBPD, sse3, FLOATING) \
    X(RCPPS, sse2, UNARY) X(RCPSS, sse2, 0) X(RSQRTPS, sse2, UNARY) X(RSQRTSS, sse2, 0)

#define NAME(name, feature, kind) name,
#define RULE(name, feature, kind) HW_SSE(name, each_lane, name, kind),
#define CASE(name, feature, kind) \
    case name: \
        if (!__builtin_cpu_supports(#feature)) \
            return false; \
        __asm__ volatile(#name " %1, %0" : "+x"(*a) : "x"(b)); \
        break;
// clang-format on

enum instruction { INSTRUCTIONS(NAME) };

typedef uint8_t lane __attribute__((vector_size(16)));

// False if the CPU lacks the instruction, which a program may be about to find out by trying it.
static bool compute(enum instruction instruction, lane *a, lane b)
{
    switch (instruction) {
        INSTRUCTIONS(CASE)
    }
    return true;
}

static void each_lane(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    unsigned width = op->operands[0].size;
    struct hw_vector right = hw_get_vector(emu, hw_right(op), width);
    struct hw_vector left = op->element & UNARY ? right : hw_get_vector(emu, hw_left(op), width);
    emu->tainted |= op->element & FLOATING && emu->cpu.sse_control & (HW_ROUNDING | HW_FLUSHING);
    for (unsigned at = 0; at < width; at += sizeof(lane)) {
        lane a, b;
        memcpy(&a, left.bytes + at, sizeof a);
        memcpy(&b, right.bytes + at, sizeof b);
        emu->tainted |= !compute(op->variant, &a, b);
        memcpy(left.bytes + at, &a, sizeof a);
    }
    hw_put_vector(emu, op, &left);
}

const struct hw_rule hw_native_rules[] = {INSTRUCTIONS(RULE){0}};

#else

const struct hw_rule hw_native_rules[] = {{0}};

#endif
