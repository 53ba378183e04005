#include "export/coverage.h"

#include "bolt/namer.h"

struct bound {
    uint64_t address;
    int64_t change;
};

struct builder {
    struct hw_coverage *coverage;
    HW_VEC(struct bound) bounds;
    const struct hw_bat *bat;
    hw_u32_vec originals; // for each fragment that is a copy, the one that is its original
};

static void builder_free(struct builder *builder)
{
    hw_vec_free(&builder->bounds);
    hw_vec_free(&builder->originals);
}

static hw_error *cover(struct builder *builder, uint64_t start, uint64_t end, uint64_t count)
{
    if (start >= end || !count)
        return NULL;
    HW_TRY(hw_vec_push(&builder->bounds, {start, (int64_t)count}));
    return hw_vec_push(&builder->bounds, {end, -(int64_t)count});
}

static bool fold_call(struct hw_covered_call *sum, const struct hw_covered_call *repeat)
{
    if (sum->site != repeat->site || sum->callee != repeat->callee)
        return false;
    hw_add(&sum->count, repeat->count);
    return true;
}

static hw_error *finish(struct builder *builder)
{
    struct hw_coverage *coverage = builder->coverage;
    HW_TRY(hw_sort_by(&builder->bounds, address));
    __int128 count = 0;
    HW_EACH (bound, &builder->bounds) {
        count += bound->change;
        if (bound == hw_vec_last(&builder->bounds) || bound[1].address != bound->address)
            HW_TRY(hw_vec_push(&coverage->steps,
                               {bound->address, (uint64_t)HW_MIN(count, (__int128)HW_COUNT_MAX)}));
    }
    HW_TRY(hw_sort_by(&coverage->calls, callee));
    HW_TRY(hw_sort_by(&coverage->calls, site));
    hw_fold(&coverage->calls, fold_call);
    return NULL;
}

// Of size 0 if there is none.
static struct hw_insn insn_at(const struct hw_binary *binary, uint64_t address)
{
    struct hw_code code = hw_elf_bytes(binary->elf, address);
    struct hw_insn insn;
    return code.size && binary->arch->decode(code.bytes, code.size, address, &insn)
               ? insn
               : (struct hw_insn){0};
}

static bool is_indirect(struct hw_insn insn)
{
    return insn.flow == HW_FLOW_INDIRECT_CALL || insn.flow == HW_FLOW_INDIRECT_JUMP;
}

static bool starts_func(const struct hw_binary *binary, uint64_t address)
{
    uint32_t func = hw_func_holding(binary, address);
    return func != HW_NONE && binary->funcs.at[func].address == address &&
           binary->funcs.at[func].parent == HW_NONE;
}

// To the BAT, the original is a cold fragment of its copy.
static hw_error *find_originals(struct builder *builder)
{
    const struct hw_bat *bat = builder->bat;
    const struct hw_section *copies = hw_section_named(builder->coverage->binary, HW_HOT_SECTION);
    for (uint32_t i = 0; i < bat->fragments.count; i++) {
        const struct hw_bat_fragment *fragment = &bat->fragments.at[i];
        HW_TRY(hw_vec_push(&builder->originals, HW_NONE));
        if (fragment->parent != HW_NONE && fragment->address < copies->address)
            builder->originals.at[fragment->parent] = i;
    }
    for (size_t i = bat->hot_count; i < bat->fragments.count; i++)
        if (bat->fragments.at[i].address >= copies->address)
            builder->originals.at[i] = builder->originals.at[bat->fragments.at[i].parent];
    return NULL;
}

struct copy {
    const struct hw_bat_fragment *fragment, *original; // both NULL unless it is one
};

static struct copy copy_at(const struct builder *builder, uint64_t address)
{
    const struct hw_binary *binary = builder->coverage->binary;
    uint32_t func = builder->bat ? hw_func_holding(binary, address) : HW_NONE;
    uint32_t id = func == HW_NONE
                      ? HW_NONE
                      : hw_bat_fragment_at(builder->bat, binary->funcs.at[func].address);
    if (id == HW_NONE || builder->originals.at[id] == HW_NONE)
        return (struct copy){0};
    const struct hw_bat_fragment *fragments = builder->bat->fragments.at;
    return (struct copy){&fragments[id], &fragments[builder->originals.at[id]]};
}

// `offset_of` is hw_bat_source or hw_bat_target.
static uint64_t translate(const struct builder *builder, uint64_t address,
                          uint32_t (*offset_of)(const struct hw_bat_fragment *, uint32_t))
{
    struct copy copy = copy_at(builder, address);
    return copy.fragment
               ? copy.original->address +
                     offset_of(copy.fragment, (uint32_t)(address - copy.fragment->address))
               : address;
}

// Where the block of the original that holds `address` ends.
static uint64_t block_end(const struct builder *builder, struct copy copy, uint64_t address)
{
    const struct hw_bat_fragment *original = copy.original;
    for (size_t i = hw_rank(original->entries, original->entry_count, output_offset,
                            address - original->address);
         i < original->entry_count; i++)
        if (original->entries[i].block != HW_NONE)
            return original->address + original->entries[i].output_offset;
    const struct hw_binary *binary = builder->coverage->binary;
    uint32_t func = hw_func_holding(binary, original->address);
    return func == HW_NONE ? address : original->address + binary->funcs.at[func].size;
}

// A copy has the blocks in another order, but within a block a range stays a range. It ends with a
// call, or with a block.
static hw_error *cover_copy(struct builder *builder, struct copy copy, const struct hw_trace *trace,
                            struct hw_insn last)
{
    const struct hw_bat_fragment *fragment = copy.fragment;
    uint64_t start = translate(builder, trace->target, hw_bat_target);
    size_t next = hw_rank(fragment->entries, fragment->entry_count, output_offset,
                          trace->target - fragment->address);
    for (; next < fragment->entry_count &&
           fragment->address + fragment->entries[next].output_offset <= trace->end;
         next++) {
        if (fragment->entries[next].block == HW_NONE)
            continue;
        HW_TRY(cover(builder, start, block_end(builder, copy, start), trace->count));
        start = copy.original->address + fragment->entries[next].input_offset;
    }
    uint64_t end = block_end(builder, copy, start);
    if (!hw_flow_ends_block(last.flow))
        end = HW_MIN(end, translate(builder, trace->end, hw_bat_target) + last.size);
    return cover(builder, start, end, trace->count);
}

// Hardware also reports ranges that cannot have run. A jump to the next instruction may be missing.
static bool find_last_insn(const struct hw_binary *binary, const struct hw_trace *trace,
                           struct hw_insn *insn)
{
    uint32_t func = hw_func_holding(binary, trace->target);
    if (func == HW_NONE)
        return false;
    struct hw_code code = hw_func_code(binary, func);
    uint64_t at = trace->target - code.address, last = trace->end - code.address;
    for (; at <= last && last < code.size; at += insn->size) {
        if (!binary->arch->decode(code.bytes + at, code.size - at, code.address + at, insn))
            return false;
        bool may_go_on = insn->flow <= HW_FLOW_BRANCH || insn->flow == HW_FLOW_INDIRECT_JUMP ||
                         insn->target == code.address + at + insn->size;
        if (at == last || !may_go_on)
            return at == last;
    }
    return false;
}

// The jump from an original to its copy has replaced an instruction, which then runs there.
static bool is_detour(const struct builder *builder, uint64_t address, struct hw_insn insn)
{
    return insn.flow == HW_FLOW_JUMP && insn.size && copy_at(builder, insn.target).fragment &&
           !copy_at(builder, address).fragment &&
           translate(builder, insn.target, hw_bat_target) == address;
}

static hw_error *add_trace(struct builder *builder, const struct hw_trace *trace)
{
    const struct hw_binary *binary = builder->coverage->binary;
    uint64_t callee = translate(builder, trace->target, hw_bat_target);
    if (trace->source != HW_ABSENT && trace->source != HW_FROM_OUTSIDE &&
        starts_func(binary, callee)) {
        uint64_t site = hw_is_address(trace->source)
                            ? translate(builder, trace->source, hw_bat_source)
                            : HW_OUTSIDE;
        struct hw_insn insn = insn_at(binary, trace->source);
        if (!is_detour(builder, trace->source, insn))
            HW_TRY(hw_vec_push(&builder->coverage->calls,
                               {site, callee, trace->count,
                                is_indirect(insn) || is_indirect(insn_at(binary, site))}));
    }
    struct hw_insn last;
    if (!find_last_insn(binary, trace, &last))
        return NULL;
    struct copy copy = copy_at(builder, trace->target);
    if (copy.fragment)
        return cover_copy(builder, copy, trace, last);
    return cover(builder, trace->target,
                 trace->end + (is_detour(builder, trace->end, last) ? 0 : last.size), trace->count);
}

hw_error *hw_coverage_from_traces(struct hw_coverage *coverage, const struct hw_binary *binary,
                                  const struct hw_bat *bat, const struct hw_traces *traces,
                                  bool takes_samples)
{
    *coverage = (struct hw_coverage){binary, .has_samples = takes_samples};
    HW_SCOPED(builder_free) struct builder builder = {coverage, .bat = bat};
    if (bat)
        HW_TRY(find_originals(&builder));
    HW_EACH_OF (trace, traces->traces.at, takes_samples ? 0 : traces->traces.count)
        HW_TRY(add_trace(&builder, trace));
    HW_EACH_OF (sample, traces->samples.at, takes_samples ? traces->samples.count : 0) {
        uint64_t address = translate(&builder, sample->address, hw_bat_target);
        if (hw_func_holding(binary, address) != HW_NONE)
            HW_TRY(cover(&builder, address, address + 1, sample->count));
    }
    return finish(&builder);
}

static hw_error *add_func(struct builder *builder, const struct hw_func_counts *counts)
{
    struct hw_coverage *coverage = builder->coverage;
    const struct hw_binary *binary = coverage->binary;
    uint64_t address = binary->funcs.at[counts->func].address;
    for (uint32_t id = 0; id < counts->cfg->block_count; id++) {
        const struct hw_block *block = &counts->cfg->blocks[id];
        HW_TRY(cover(builder, address + block->offset,
                     address + block->offset + (coverage->has_samples ? 1 : block->size),
                     coverage->has_samples ? counts->blocks[id].samples
                                           : counts->blocks[id].executed));
    }
    HW_EACH_OF (call, counts->calls, counts->call_count) {
        uint64_t site = address + call->offset;
        if (call->callee != HW_NONE && !call->callee_offset &&
            binary->funcs.at[call->callee].parent == HW_NONE)
            HW_TRY(
                hw_vec_push(&coverage->calls, {site, binary->funcs.at[call->callee].address,
                                               call->count, is_indirect(insn_at(binary, site))}));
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
        if (func->entered > called.at[func->func] && starts_func(coverage->binary, address))
            HW_TRY(hw_vec_push(&coverage->calls,
                               {HW_OUTSIDE, address, func->entered - called.at[func->func]}));
    }
    return NULL;
}

hw_error *hw_coverage_from_counts(struct hw_coverage *coverage, const struct hw_counts *counts)
{
    *coverage = (struct hw_coverage){counts->cfgs->binary,
                                     .has_samples = counts->kind == HW_PROFILE_SAMPLES};
    HW_SCOPED(builder_free) struct builder builder = {coverage};
    HW_EACH (func, &counts->funcs)
        HW_TRY(add_func(&builder, func));
    HW_TRY(add_outside_calls(coverage, counts));
    return finish(&builder);
}

hw_error *hw_coverage_from_samples(struct hw_coverage *coverage, const struct hw_binary *binary,
                                   const struct hw_profile *profile)
{
    *coverage = (struct hw_coverage){binary, .has_samples = true};
    HW_SCOPED(builder_free) struct builder builder = {coverage};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_TRY(hw_find_named_funcs(binary, profile, &funcs));
    HW_EACH (sample, &profile->samples) {
        uint32_t func = sample->at.func == HW_NONE ? HW_NONE : funcs.at[sample->at.func];
        if (func == HW_NONE || sample->at.offset >= binary->funcs.at[func].size)
            continue;
        uint64_t address = binary->funcs.at[func].address + sample->at.offset;
        HW_TRY(cover(&builder, address, address + 1, sample->count));
    }
    return finish(&builder);
}

void hw_coverage_free(struct hw_coverage *coverage)
{
    hw_vec_free(&coverage->steps);
    hw_vec_free(&coverage->calls);
}
