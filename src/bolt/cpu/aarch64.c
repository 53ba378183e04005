#include "bolt/cpu.h"

enum { INSN_SIZE = 4 };

// BOLT knows the plain forms for one register or a pair, and exclusive stores. It leaves out
// literal, ordered, atomic and vector-structure accesses.
static struct hw_accesses count_accesses(const uint8_t *bytes, size_t size)
{
    struct hw_accesses accesses = {0};
    for (size_t offset = 0; offset + INSN_SIZE <= size; offset += INSN_SIZE) {
        uint32_t word = hw_load32(bytes + offset);
        bool is_single = (word & 0x3b000000) == 0x39000000 || // with an unsigned offset
                         (word & 0x3b200000) == 0x38000000 || // with a signed one
                         (word & 0x3b200c00) == 0x38200800;   // with a register
        bool is_prefetch = (word & 0xc4c00000) == 0xc0800000;
        bool is_pair = (word & 0x3a000000) == 0x28000000;
        bool is_exclusive_store =
            (word & 0x3fe00000) == 0x08000000 || (word & 0xbfe00000) == 0x88200000;
        bool extends_sign = is_single && (word & 0x04800000) == 0x00800000;
        bool is_load = word >> 22 & 1 || extends_sign;
        if ((is_single && !is_prefetch) || is_pair || is_exclusive_store) {
            accesses.loads += is_load;
            accesses.stores += !is_load;
        }
    }
    return accesses;
}

static bool swaps_successors(const uint8_t *branch, HW_UNUSED size_t size)
{
    return (hw_load32(branch) & 0x7d000000) == 0x35000000; // cbnz, tbnz
}

const struct hw_bolt_cpu hw_bolt_aarch64 = {
    .hides_indirect_tail_calls = true,
    .count_accesses = count_accesses,
    .swaps_successors = swaps_successors,
};
