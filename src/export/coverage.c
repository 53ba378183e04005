#include "export/coverage.h"

#include "bolt/namer.h"

struct hw_coverage_bound {
    uint64_t address;
    int64_t change;
};

hw_error *hw_cover(struct hw_coverage *coverage, uint64_t start, uint64_t end, uint64_t count)
{
    if (start >= end || !count)
        return NULL;
    HW_TRY(hw_vec_push(&coverage->bounds, {start, (int64_t)count}));
    return hw_vec_push(&coverage->bounds, {end, -(int64_t)count});
}

static bool fold_call(struct hw_covered_call *sum, const struct hw_covered_call *repeat)
{
    if (sum->site != repeat->site || sum->callee != repeat->callee)
        return false;
    hw_add(&sum->count, repeat->count);
    return true;
}

hw_error *hw_coverage_finish(struct hw_coverage *coverage)
{
    HW_TRY(hw_sort_by(&coverage->bounds, address));
    __int128 count = 0;
    HW_EACH (bound, &coverage->bounds) {
        count += bound->change;
        if (bound == hw_vec_last(&coverage->bounds) || bound[1].address != bound->address)
            HW_TRY(hw_vec_push(&coverage->steps,
                               {bound->address, (uint64_t)HW_MIN(count, (__int128)HW_COUNT_MAX)}));
    }
    hw_vec_free(&coverage->bounds);
    HW_TRY(hw_sort_by(&coverage->calls, callee));
    HW_TRY(hw_sort_by(&coverage->calls, site));
    hw_fold(&coverage->calls, fold_call);
    return NULL;
}

struct hw_insn hw_insn_at(const struct hw_binary *binary, uint64_t address)
{
    struct hw_code code = hw_elf_bytes(binary->elf, address);
    struct hw_insn insn;
    return code.size && binary->arch->decode(code.bytes, code.size, address, &insn)
               ? insn
               : (struct hw_insn){0};
}

bool hw_is_indirect(struct hw_insn insn)
{
    return insn.flow == HW_FLOW_INDIRECT_CALL || insn.flow == HW_FLOW_INDIRECT_JUMP;
}

bool hw_starts_func(const struct hw_binary *binary, uint64_t address)
{
    uint32_t func = hw_func_holding(binary, address);
    return func != HW_NONE && binary->funcs.at[func].address == address &&
           binary->funcs.at[func].parent == HW_NONE;
}

static hw_error *add_func(struct hw_coverage *coverage, const struct hw_func_counts *counts)
{
    const struct hw_binary *binary = coverage->binary;
    uint64_t address = binary->funcs.at[counts->func].address;
    for (uint32_t id = 0; id < counts->cfg->block_count; id++) {
        const struct hw_block *block = &counts->cfg->blocks[id];
        HW_TRY(hw_cover(coverage, address + block->offset,
                        address + block->offset + (coverage->has_samples ? 1 : block->size),
                        coverage->has_samples ? counts->blocks[id].samples
                                              : counts->blocks[id].executed));
    }
    HW_EACH_OF (call, counts->calls, counts->call_count) {
        uint64_t site = address + call->offset;
        if (call->callee != HW_NONE && !call->callee_offset &&
            binary->funcs.at[call->callee].parent == HW_NONE)
            HW_TRY(hw_vec_push(&coverage->calls,
                               {site, binary->funcs.at[call->callee].address, call->count,
                                hw_is_indirect(hw_insn_at(binary, site))}));
    }
    return NULL;
}

// What no call accounts for came from another object.
static hw_error *add_outside_calls(struct hw_coverage *coverage, const struct hw_counts *counts)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec called = {0};
    HW_TRY(hw_vec_resize(&called, coverage->binary->funcs.count));
    HW_EACH (call, &coverage->calls)
        hw_add(&called.at[hw_func_at(coverage->binary, call->callee)], call->count);
    HW_EACH (func, &counts->funcs) {
        uint64_t address = coverage->binary->funcs.at[func->func].address;
        if (func->entered > called.at[func->func] && hw_starts_func(coverage->binary, address))
            HW_TRY(hw_vec_push(&coverage->calls,
                               {HW_OUTSIDE, address, func->entered - called.at[func->func]}));
    }
    return NULL;
}

hw_error *hw_coverage_from_counts(struct hw_coverage *coverage, const struct hw_counts *counts)
{
    *coverage = (struct hw_coverage){counts->cfgs->binary,
                                     .has_samples = counts->kind == HW_PROFILE_SAMPLES};
    HW_EACH (func, &counts->funcs)
        HW_TRY(add_func(coverage, func));
    HW_TRY(add_outside_calls(coverage, counts));
    return hw_coverage_finish(coverage);
}

hw_error *hw_coverage_from_samples(struct hw_coverage *coverage, const struct hw_binary *binary,
                                   const struct hw_profile *profile)
{
    *coverage = (struct hw_coverage){binary, .has_samples = true};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_TRY(hw_find_named_funcs(binary, profile, &funcs));
    HW_EACH (sample, &profile->samples) {
        uint32_t func = sample->at.func == HW_NONE ? HW_NONE : funcs.at[sample->at.func];
        if (func == HW_NONE || sample->at.offset >= binary->funcs.at[func].size)
            continue;
        uint64_t address = binary->funcs.at[func].address + sample->at.offset;
        HW_TRY(hw_cover(coverage, address, address + 1, sample->count));
    }
    return hw_coverage_finish(coverage);
}

void hw_coverage_free(struct hw_coverage *coverage)
{
    hw_vec_free(&coverage->bounds);
    hw_vec_free(&coverage->steps);
    hw_vec_free(&coverage->calls);
}
