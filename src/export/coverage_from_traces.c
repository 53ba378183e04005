// A trace covers its range, with no need for a CFG. One in a copy that hotweld has made goes back
// to the original, which is still in the file, by way of the BAT.
#include "export/coverage.h"

struct builder {
    struct hw_coverage *coverage;
    const struct hw_bat *bat;
    hw_u32_vec originals; // for each fragment that is a copy, the one that is its original
};

static void builder_free(struct builder *builder)
{
    hw_vec_free(&builder->originals);
}

// To the BAT, the original is a cold fragment of its copy.
static hw_error *find_originals(struct builder *builder)
{
    const struct hw_bat *bat = builder->bat;
    const struct hw_section *copies = hw_section_of_copies(builder->coverage->binary->elf);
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

// The BAT gives a jump that the optimizer has added the start of its block as an origin.
static bool is_added_jump(const struct builder *builder, struct copy copy, uint64_t address)
{
    const struct hw_bat_fragment *fragment = copy.fragment;
    size_t rank = fragment ? hw_rank(fragment->entries, fragment->entry_count, output_offset,
                                     address - fragment->address)
                           : 0;
    if (!rank || fragment->entries[rank - 1].block != HW_NONE)
        return false;
    uint64_t origin = copy.original->address + fragment->entries[rank - 1].input_offset;
    return origin == copy.original->address || block_end(builder, copy, origin - 1) == origin;
}

// A copy has the blocks in another order, but within a block a range stays a range. It ends with a
// call, or with a block.
static hw_error *cover_copy(struct builder *builder, struct copy copy, const struct hw_trace *trace,
                            struct hw_insn last)
{
    const struct hw_bat_fragment *fragment = copy.fragment;
    uint64_t start = translate(builder, trace->target, hw_bat_target);
    uint64_t end = is_added_jump(builder, copy, trace->target)
                       ? start
                       : block_end(builder, copy, translate(builder, trace->target, hw_bat_source));
    for (size_t i = hw_rank(fragment->entries, fragment->entry_count, output_offset,
                            trace->target - fragment->address);
         i < fragment->entry_count &&
         fragment->address + fragment->entries[i].output_offset <= trace->end;
         i++) {
        if (fragment->entries[i].block == HW_NONE)
            continue;
        HW_TRY(hw_cover(builder->coverage, start, end, trace->count));
        start = copy.original->address + fragment->entries[i].input_offset;
        end = block_end(builder, copy, start);
    }
    if (!hw_flow_ends_block(last.flow))
        end = HW_MIN(end, translate(builder, trace->end, hw_bat_target) + last.size);
    return hw_cover(builder->coverage, start, end, trace->count);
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
    struct copy copy = copy_at(builder, trace->target);
    uint64_t callee = translate(builder, trace->target, hw_bat_target);
    if (trace->source != HW_ABSENT && trace->source != HW_FROM_OUTSIDE &&
        hw_starts_func(binary, callee) && !is_added_jump(builder, copy, trace->target)) {
        uint64_t site = hw_is_address(trace->source)
                            ? translate(builder, trace->source, hw_bat_source)
                            : HW_OUTSIDE;
        struct hw_insn insn = hw_insn_at(binary, trace->source);
        if (!is_detour(builder, trace->source, insn))
            HW_TRY(hw_vec_push(&builder->coverage->calls,
                               {site, callee, trace->count,
                                hw_is_indirect(insn) || hw_is_indirect(hw_insn_at(binary, site))}));
    }
    struct hw_insn last;
    if (!find_last_insn(binary, trace, &last))
        return NULL;
    if (copy.fragment)
        return cover_copy(builder, copy, trace, last);
    return hw_cover(builder->coverage, trace->target,
                    trace->end + (is_detour(builder, trace->end, last) ? 0 : last.size),
                    trace->count);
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
            HW_TRY(hw_cover(coverage, address, address + 1, sample->count));
    }
    return hw_coverage_finish(coverage);
}
