// What BOLT makes of each CPU's instructions, where that is not what the CPU does.
#pragma once

#include "arch/arch.h"

// How BOLT thinks that an indirect jump finds its target.
struct hw_dispatch {
    enum {
        HW_DISPATCH_UNKNOWN,
        HW_DISPATCH_SLOT,     // from the one pointer at `address`
        HW_DISPATCH_ABSOLUTE, // from a table of 8-byte addresses
        HW_DISPATCH_RELATIVE, // from a table of 4-byte distances from the table's start
    } kind;
    uint64_t address;
    uint32_t start; // the offset of the earliest instruction that takes part
};

// How many instructions read memory, and how many write it. One may do both.
struct hw_accesses {
    uint32_t loads, stores;
};

struct hw_bolt_cpu {
    bool hides_indirect_tail_calls; // dyno-stats count them as calls, but not as indirect

    // Counts the loads and stores in a run of instructions, as dyno-stats do.
    struct hw_accesses (*count_accesses)(const uint8_t *bytes, size_t size);

    // Whether the depth-first order visits the target of this conditional branch first.
    bool (*swaps_successors)(const uint8_t *branch, size_t size);

    // The patterns for the indirect jump at `offset`. NULL if BOLT knows no tables on this CPU.
    struct hw_dispatch (*find_dispatch)(struct hw_code code, const uint64_t *starts,
                                        uint32_t offset);
};

extern const struct hw_bolt_cpu hw_bolt_x86_64, hw_bolt_aarch64;

static inline const struct hw_bolt_cpu *hw_bolt_cpu_of(const struct hw_arch *arch)
{
    return arch == &hw_arch_x86_64 ? &hw_bolt_x86_64 : &hw_bolt_aarch64;
}

struct hw_dispatch hw_x86_find_dispatch(struct hw_code code, const uint64_t *starts,
                                        uint32_t offset);
