// A probe has the count of the instruction at its address, and its copies add up.
#include "export/tree.h"

struct builder {
    struct hw_tree *tree;
    const struct hw_coverage *coverage;
    const struct hw_probes *probes;
    struct hw_func_probes decoded;
    hw_u32_vec instances; // by node of `decoded`
};

static void builder_free(struct builder *builder)
{
    hw_func_probes_free(&builder->decoded);
    hw_vec_free(&builder->instances);
}

static hw_error *find_instance(struct builder *builder, uint32_t id)
{
    const struct hw_inline_node *node = &builder->decoded.tree.at[id];
    uint32_t *instances = builder->instances.at;
    if (instances[id] != HW_NONE)
        return NULL;
    bool is_inlined = node->call_site != 0; // a call without a probe gives no context
    if (is_inlined)
        HW_TRY(find_instance(builder, node->parent));
    HW_TRY(hw_tree_enter(builder->tree, is_inlined ? instances[node->parent] : HW_NONE,
                         hw_location_of(node->call_site, 0),
                         hw_probes_name(builder->probes, node->guid), &instances[id]));
    builder->tree->instances.at[instances[id]].checksum = node->checksum;
    return NULL;
}

static hw_error *add_targets(struct builder *builder, uint64_t site, struct hw_location_count count)
{
    const struct hw_coverage *coverage = builder->coverage;
    for (size_t i = hw_lower_bound(coverage->calls.at, coverage->calls.count, site, site);
         i < coverage->calls.count && coverage->calls.at[i].site == site; i++) {
        uint32_t callee = hw_func_at(coverage->binary, coverage->calls.at[i].callee);
        struct hw_string name =
            hw_probes_name(builder->probes, hw_probes_root_guid(builder->probes, callee));
        if (!name.size)
            continue;
        count.count = coverage->calls.at[i].count;
        HW_TRY(hw_strings_add(&builder->tree->names, name.text, name.size, &count.target));
        HW_TRY(hw_vec_push(&builder->tree->counts, count));
    }
    return NULL;
}

static hw_error *add_func(struct builder *builder, uint32_t func)
{
    HW_TRY(hw_probes_decode(builder->probes, &func, 1, &builder->decoded));
    builder->instances.count = 0;
    for (size_t i = 0; i < builder->decoded.tree.count; i++)
        HW_TRY(hw_vec_push(&builder->instances, HW_NONE));
    HW_EACH (site, &builder->decoded.sites) {
        HW_TRY(find_instance(builder, site->node));
        struct hw_location_count count = {hw_location_of(site->index, 0),
                                          hw_count_at(builder->coverage, site->address),
                                          builder->instances.at[site->node], HW_NONE};
        struct hw_instance *instance = &builder->tree->instances.at[count.instance];
        hw_add(&instance->total, count.count);
        hw_add(&instance->head, site->index == 1 ? count.count : 0);
        HW_TRY(hw_vec_push(&builder->tree->counts, count));
        if (site->kind != HW_PROBE_BLOCK)
            HW_TRY(add_targets(builder, site->address, count));
    }
    return NULL;
}

hw_error *hw_tree_from_probes(struct hw_tree *tree, const struct hw_coverage *coverage,
                              const struct hw_probes *probes)
{
    const struct hw_binary *binary = coverage->binary;
    HW_SCOPED(builder_free) struct builder builder = {tree, coverage, probes};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (step, &coverage->steps) {
        uint32_t func = step->count ? hw_func_holding(binary, step->address) : HW_NONE;
        if (func != HW_NONE && binary->funcs.at[func].parent != HW_NONE)
            func = binary->funcs.at[func].parent;
        for (; func != HW_NONE; func = binary->funcs.at[func].next_fragment)
            HW_TRY(hw_vec_push(&funcs, func));
    }
    HW_TRY(hw_sort_distinct(&funcs));
    tree->has_probes = true;
    HW_EACH (func, &funcs)
        HW_TRY(add_func(&builder, *func));
    return hw_tree_sort(tree, HW_JOIN_SUM);
}
