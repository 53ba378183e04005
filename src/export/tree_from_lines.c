// The rules are llvm-profgen's. A line has the count of its hottest instruction, a total counts the
// bytes that were executed, and lines that did not run are listed, so that they pass for cold.
#include "export/tree.h"

struct builder {
    struct hw_tree *tree;
    const struct hw_coverage *coverage;
    const struct hw_source_map *map;
    bool are_packed;
    hw_u32_vec instances; // by scope; HW_NONE until it has code
};

static void builder_free(struct builder *builder)
{
    hw_vec_free(&builder->instances);
}

// Takes one number from the low end of a packed discriminator. It has 1, 7 or 14 bits.
static uint32_t unpack(uint32_t *packed)
{
    uint32_t bits = *packed;
    bool is_long = bits & 0x40;
    *packed >>= bits & 1 ? 1 : is_long ? 14 : 7;
    return bits & 1 ? 0 : (bits >> 1 & 0x1f) | (is_long ? bits >> 2 & 0xfe0 : 0);
}

// `*factor` is how many runs of the source one run of its code stands for.
static uint64_t locate(const struct builder *builder, const struct hw_scope *scope,
                       struct hw_source_line source, uint32_t *factor)
{
    uint32_t rest = source.discriminator, base = builder->are_packed ? unpack(&rest) : rest;
    *factor = builder->are_packed ? unpack(&rest) ?: 1 : 1;
    return hw_location_of((uint16_t)(source.line - scope->line), base);
}

static struct hw_string name_of(const struct hw_scope *scope)
{
    const char *name = scope->linkage_name ?: scope->name ?: "";
    const char *suffix = strstr(name, ".llvm.") ?: strchrnul(name, '\n');
    return (struct hw_string){name, (size_t)(suffix - name)};
}

static hw_error *find_instance(struct builder *builder, uint32_t id)
{
    if (builder->instances.at[id] != HW_NONE)
        return NULL;
    const struct hw_scope *scope = &builder->map->scopes.at[id];
    uint32_t parent = HW_NONE, factor;
    uint64_t call = 0;
    if (scope->parent != HW_NONE) {
        HW_TRY(find_instance(builder, scope->parent));
        parent = builder->instances.at[scope->parent];
        call = locate(builder, &builder->map->scopes.at[scope->parent], scope->call, &factor);
    }
    return hw_tree_enter(builder->tree, parent, call, name_of(scope), &builder->instances.at[id]);
}

static hw_error *add_range(struct builder *builder, const struct hw_source_range *range)
{
    HW_TRY(find_instance(builder, range->scope));
    uint32_t instance = builder->instances.at[range->scope], factor;
    uint64_t location =
        locate(builder, &builder->map->scopes.at[range->scope], range->source, &factor);
    uint64_t most = 0;
    for (struct hw_stretches at = hw_stretches_in(builder->coverage, range->start, range->end);
         hw_next_stretch(&at);) {
        most = HW_MAX(most, at.count);
        hw_add(&builder->tree->instances.at[instance].total,
               hw_multiply(at.count, at.end - at.start));
    }
    if (!most && builder->coverage->has_samples)
        return NULL;
    return hw_vec_push(&builder->tree->counts,
                       {location, hw_multiply(most, factor), instance, HW_NONE});
}

static hw_error *add_call(struct builder *builder, const struct hw_covered_call *call)
{
    struct hw_tree *tree = builder->tree;
    const struct hw_source_range *site = hw_source_range_at(builder->map, call->site),
                                 *start = hw_source_range_at(builder->map, call->callee);
    if (!start)
        return NULL;
    struct hw_instance *callee = &tree->instances.at[builder->instances.at[start->scope]];
    while (callee->parent != HW_NONE)
        callee = &tree->instances.at[callee->parent];
    hw_add(&callee->head, call->count);
    if (!site)
        return NULL;
    uint64_t location =
        locate(builder, &builder->map->scopes.at[site->scope], site->source, &(uint32_t){0});
    return hw_vec_push(&tree->counts,
                       {location, call->count, builder->instances.at[site->scope], callee->name});
}

hw_error *hw_tree_from_lines(struct hw_tree *tree, const struct hw_coverage *coverage,
                             const struct hw_source_map *map, bool are_packed)
{
    HW_SCOPED(builder_free) struct builder builder = {tree, coverage, map, are_packed};
    for (size_t i = 0; i < map->scopes.count; i++)
        HW_TRY(hw_vec_push(&builder.instances, HW_NONE));
    HW_EACH (range, &map->ranges)
        HW_TRY(add_range(&builder, range));
    HW_EACH (call, &coverage->calls)
        HW_TRY(add_call(&builder, call));
    return hw_tree_sort(tree, HW_JOIN_MAXIMUM);
}
