// Puts the calls and probes of one function into its blocks, and the blocks into a YAML function.
#include "counts/outliner.h"

void hw_outliner_free(struct hw_outliner *outliner)
{
    hw_arena_adopt(&outliner->profile->arena, &outliner->arena);
    hw_vec_free(&outliner->blocks);
    hw_vec_free(&outliner->calls);
    hw_func_probes_free(&outliner->func_probes);
}

uint32_t hw_outliner_entry(const struct hw_outliner *outliner, const struct hw_cfgs *cfgs,
                           uint32_t func, uint64_t offset)
{
    if (func == HW_NONE)
        return 0;
    const struct hw_bat_fragment *fragment =
        hw_bat_fragment_of(outliner->bat, &outliner->binary->funcs.at[func]);
    if (!fragment)
        return hw_entry_number(cfgs->by_func[func], offset);
    for (uint32_t i = 0; i < fragment->secondary_count; i++)
        if (fragment->secondaries[i] == offset)
            return i + 1;
    return 0;
}

// The first `real_count` calls are those with counts, in address order.
static hw_error *attach_call_probe(struct hw_outliner *outliner, size_t real_count, uint32_t block,
                                   const struct hw_probe_site *site)
{
    uint32_t offset = (uint32_t)site->address - outliner->blocks.at[block].offset;
    size_t first = hw_lower_bound(outliner->calls.at, real_count, block, block), end;
    while (first < real_count && outliner->calls.at[first].block == block &&
           outliner->calls.at[first].call.offset != offset)
        first++;
    for (end = first; end < real_count && outliner->calls.at[end].block == block &&
                      outliner->calls.at[end].call.offset == offset;)
        end++;
    if (first == end) {
        const struct hw_call_draft *last =
            outliner->calls.count > real_count ? hw_vec_last(&outliner->calls) : NULL;
        if (!last || last->block != block || last->call.offset != offset)
            HW_TRY(hw_vec_push(&outliner->calls, {{.offset = offset, .callee = HW_NONE}, block}));
        end = outliner->calls.count;
        first = end - 1;
    }
    HW_EACH_OF (draft, outliner->calls.at + first, end - first) {
        draft->call.probe = site->index;
        draft->call.probe_node = site->node;
        draft->call.probe_is_indirect = site->kind == HW_PROBE_INDIRECT_CALL;
    }
    return NULL;
}

static hw_error *attach_probes(struct hw_outliner *outliner)
{
    const struct hw_func_probes *probes = &outliner->func_probes;
    struct hw_yaml_probe *next =
        HW_NEED(hw_arena_new(&outliner->arena, struct hw_yaml_probe, probes->sites.count));
    size_t real_calls = outliner->calls.count;
    HW_EACH (site, &probes->sites) {
        size_t rank = hw_rank(outliner->blocks.at, outliner->blocks.count, offset, site->address);
        if (rank == 0 || !outliner->blocks.at[rank - 1].is_listed)
            continue;
        struct hw_yaml_block *block = &outliner->blocks.at[rank - 1].block;
        if (site->kind != HW_PROBE_BLOCK) {
            HW_TRY(attach_call_probe(outliner, real_calls, (uint32_t)rank - 1, site));
            continue;
        }
        if (block->probe_count++ == 0)
            block->probes = next;
        *next++ = (struct hw_yaml_probe){site->node, site->index, HW_PROBE_BLOCK};
    }
    HW_EACH (draft, &outliner->blocks)
        hw_yaml_probes_sort(draft->block.probes, draft->block.probe_count);
    return hw_sort_by(&outliner->calls, block);
}

static hw_error *attach_calls(struct hw_outliner *outliner)
{
    struct hw_yaml_call *next =
        HW_NEED(hw_arena_new(&outliner->arena, struct hw_yaml_call, outliner->calls.count));
    HW_EACH (draft, &outliner->calls) {
        struct hw_yaml_block *block = &outliner->blocks.at[draft->block].block;
        if (block->call_count++ == 0)
            block->calls = next;
        *next++ = draft->call;
    }
    return NULL;
}

hw_error *hw_outliner_finish(struct hw_outliner *outliner, struct hw_yaml_func *yaml_func)
{
    if (outliner->func_probes.tree.count) {
        HW_TRY(attach_probes(outliner));
        yaml_func->nodes =
            HW_NEED(hw_arena_copy_vec(&outliner->arena, &outliner->func_probes.tree));
        yaml_func->node_count = (uint32_t)outliner->func_probes.tree.count;
    }
    HW_TRY(attach_calls(outliner));

    HW_EACH (draft, &outliner->blocks)
        yaml_func->block_count += draft->is_listed;
    struct hw_yaml_block *next = yaml_func->blocks =
        HW_NEED(hw_arena_new(&outliner->arena, struct hw_yaml_block, yaml_func->block_count));
    HW_EACH (draft, &outliner->blocks)
        if (draft->is_listed)
            *next++ = draft->block;

    outliner->blocks.count = outliner->calls.count = 0;
    outliner->func_probes.tree.count = outliner->func_probes.sites.count = 0;
    return hw_sort_array_by(yaml_func->blocks, yaml_func->block_count, id);
}
