// Puts the calls and probes of one function into its blocks, and the blocks into a YAML function.
#include "bolt/export/yaml_builder.h"

void hw_yaml_builder_free(struct hw_yaml_builder *builder)
{
    hw_arena_adopt(&builder->profile->arena, &builder->arena);
    hw_vec_free(&builder->blocks);
    hw_vec_free(&builder->calls);
    hw_func_probes_free(&builder->func_probes);
}

uint32_t hw_yaml_builder_entry(const struct hw_yaml_builder *builder, uint32_t func,
                               uint64_t offset)
{
    if (func == HW_NONE)
        return 0;
    const struct hw_bat_fragment *fragment =
        hw_bat_fragment_of(builder->bat, &builder->binary->funcs.at[func]);
    if (!fragment)
        return hw_entry_number(builder->view->by_func[func], offset);
    for (uint32_t i = 0; i < fragment->secondary_count; i++)
        if (fragment->secondaries[i] == offset)
            return i + 1;
    return 0;
}

// The first `real_count` calls are those with counts, in address order.
static hw_error *attach_call_probe(struct hw_yaml_builder *builder, size_t real_count,
                                   uint32_t block, const struct hw_probe_site *site)
{
    uint32_t offset = (uint32_t)site->address - builder->blocks.at[block].offset;
    size_t first = hw_lower_bound(builder->calls.at, real_count, block, block), end;
    while (first < real_count && builder->calls.at[first].block == block &&
           builder->calls.at[first].call.offset != offset)
        first++;
    for (end = first; end < real_count && builder->calls.at[end].block == block &&
                      builder->calls.at[end].call.offset == offset;)
        end++;
    if (first == end) {
        const struct hw_pending_call *last =
            builder->calls.count > real_count ? hw_vec_last(&builder->calls) : NULL;
        if (!last || last->block != block || last->call.offset != offset)
            HW_TRY(hw_vec_push(&builder->calls, {{.offset = offset, .callee = HW_NONE}, block}));
        end = builder->calls.count;
        first = end - 1;
    }
    HW_EACH_OF (pending, builder->calls.at + first, end - first) {
        pending->call.probe = site->index;
        pending->call.probe_node = site->node;
        pending->call.probe_is_indirect = site->kind == HW_PROBE_INDIRECT_CALL;
    }
    return NULL;
}

static hw_error *attach_probes(struct hw_yaml_builder *builder)
{
    const struct hw_func_probes *probes = &builder->func_probes;
    struct hw_yaml_probe *next =
        HW_NEED(hw_arena_new(&builder->arena, struct hw_yaml_probe, probes->sites.count));
    size_t real_calls = builder->calls.count;
    HW_EACH (site, &probes->sites) {
        size_t rank = hw_rank(builder->blocks.at, builder->blocks.count, offset, site->address);
        if (rank == 0 || !builder->blocks.at[rank - 1].is_listed)
            continue;
        struct hw_yaml_block *block = &builder->blocks.at[rank - 1].block;
        if (site->kind != HW_PROBE_BLOCK) {
            HW_TRY(attach_call_probe(builder, real_calls, (uint32_t)rank - 1, site));
            continue;
        }
        if (block->probe_count++ == 0)
            block->probes = next;
        *next++ = (struct hw_yaml_probe){site->node, site->index, HW_PROBE_BLOCK};
    }
    HW_EACH (pending, &builder->blocks)
        hw_yaml_probes_sort(pending->block.probes, pending->block.probe_count);
    return hw_sort_by(&builder->calls, block);
}

static hw_error *attach_calls(struct hw_yaml_builder *builder)
{
    struct hw_yaml_call *next =
        HW_NEED(hw_arena_new(&builder->arena, struct hw_yaml_call, builder->calls.count));
    HW_EACH (pending, &builder->calls) {
        struct hw_yaml_block *block = &builder->blocks.at[pending->block].block;
        if (block->call_count++ == 0)
            block->calls = next;
        *next++ = pending->call;
    }
    return NULL;
}

hw_error *hw_yaml_builder_finish(struct hw_yaml_builder *builder, struct hw_yaml_func *listed)
{
    if (builder->func_probes.tree.count) {
        HW_TRY(attach_probes(builder));
        listed->nodes = HW_NEED(hw_arena_copy_vec(&builder->arena, &builder->func_probes.tree));
        listed->node_count = (uint32_t)builder->func_probes.tree.count;
    }
    HW_TRY(attach_calls(builder));

    HW_EACH (pending, &builder->blocks)
        listed->block_count += pending->is_listed;
    struct hw_yaml_block *next = listed->blocks =
        HW_NEED(hw_arena_new(&builder->arena, struct hw_yaml_block, listed->block_count));
    HW_EACH (pending, &builder->blocks)
        if (pending->is_listed)
            *next++ = pending->block;

    builder->blocks.count = builder->calls.count = 0;
    builder->func_probes.tree.count = builder->func_probes.sites.count = 0;
    return hw_sort_array_by(listed->blocks, listed->block_count, id);
}
