// Gives the copies their addresses.
#include "rewrite/plan.h"

enum { POINTER_ALIGNMENT = 16 };

// Programs keep flags in the low bits of function pointers; C++ does in those to members.
static uint64_t required_alignment(const struct hw_body *body)
{
    uint64_t original = body->code.address | POINTER_ALIGNMENT;
    return body->keeps_address ? 1 : original & -original;
}

// The cache lines that a call of the copy is expected to touch, if it starts at `address`.
static double expected_lines(const struct hw_body *body, uint64_t address)
{
    const struct hw_func_layout *layout = body->layout;
    const struct hw_block_count *counts = layout->counts->blocks;
    double calls = (double)HW_MAX(counts[0].executed, 1), earlier = 0, chance = 0;
    uint64_t current = address / HW_CACHE_LINE;
    for (uint32_t i = 0; i < layout->hot_count; i++) {
        uint64_t start = address + body->block_offsets.at[i];
        uint64_t end =
            address + (i + 1 < layout->hot_count ? body->block_offsets.at[i + 1] : body->size);
        double share = HW_MIN((double)counts[layout->blocks[i]].executed / calls, 1);
        for (uint64_t line = start / HW_CACHE_LINE; start < end && line * HW_CACHE_LINE < end;
             line++) {
            earlier += line == current ? 0 : chance;
            chance = line == current ? HW_MAX(chance, share) : share;
            current = line;
        }
    }
    return earlier + chance;
}

// Padding pays where it keeps the usual path through a function out of one more line.
static uint64_t best_address(const struct hw_body *body, uint64_t next)
{
    uint64_t alignment = required_alignment(body), first = hw_align_up(next, alignment);
    uint64_t best = first;
    double least = __builtin_inf();
    for (uint64_t address = first; address < first + HW_CACHE_LINE; address += alignment) {
        double cost = expected_lines(body, address) + (double)(address - first) / HW_CACHE_LINE;
        if (cost < least) {
            least = cost;
            best = address;
        }
    }
    return best;
}

void hw_place_copies(struct hw_plan *plan)
{
    uint64_t next = plan->image.code_address;
    HW_EACH_MOVED (body, plan) {
        body->address = best_address(body, next);
        next = body->address + body->size;
    }
}
