// YAML's functions are added up by name and block id. Each list of the result is joined with the
// input's in scratch space, sorted, rid of repeats, and stored again. YAML function and name `i` of
// the result belong together.
#include "base/remedy.h"
#include "base/sort.h"
#include "bolt/merge/state.h"

static size_t room_for(size_t count)
{
    return count < 2 ? count : (size_t)2 << (63 - __builtin_clzll(count - 1));
}

// An array has room up to the next power of two, so what it leaves behind in the arena as it grows
// never outweighs it, however many inputs there are.
static hw_error *store(struct hw_arena *arena, void *array, uint32_t *count, const void *items,
                       size_t new_count, size_t item_size)
{
    void *room;
    memcpy(&room, array, sizeof room);
    if (new_count > room_for(*count)) {
        room = HW_NEED(hw_arena_alloc(arena, room_for(new_count), item_size));
        memcpy(array, &room, sizeof room);
    }
    if (new_count)
        memcpy(room, items, new_count * item_size);
    *count = (uint32_t)new_count;
    return NULL;
}

#define STORE(merge, array, item_count, vec)                                                       \
    store(&(merge)->profile.arena, &(array), &(item_count), (vec)->at, (vec)->count,               \
          sizeof *(vec)->at)

static int compare_edges(const void *a, const void *b)
{
    const struct hw_yaml_edge *x = a, *y = b;
    return HW_COMPARE(x->target, y->target);
}

static bool fold_edge(struct hw_yaml_edge *sum, const struct hw_yaml_edge *edge)
{
    if (sum->target != edge->target)
        return false;
    hw_add(&sum->count, edge->count);
    hw_add(&sum->mispredicts, edge->mispredicts);
    return true;
}

static hw_error *add_edges(struct hw_merge *merge, struct hw_yaml_block *sum,
                           const struct hw_yaml_block *block)
{
    struct hw_merge_state *state = merge->state;
    state->edges.count = 0;
    HW_EACH_OF (edge, sum->edges, sum->edge_count)
        HW_TRY(hw_vec_push(&state->edges, *edge));
    HW_EACH_OF (edge, block->edges, block->edge_count)
        HW_TRY(hw_vec_push(&state->edges, {edge->target, hw_merge_scale(state, edge->count),
                                           hw_merge_scale(state, edge->mispredicts)}));
    hw_sort_short(state->edges.at, state->edges.count, compare_edges);
    hw_fold(&state->edges, fold_edge);
    return STORE(merge, sum->edges, sum->edge_count, &state->edges);
}

// An unknown callee comes first at its site.
static int compare_calls(const void *a, const void *b)
{
    const struct hw_yaml_call *x = a, *y = b;
    if (x->offset != y->offset)
        return HW_COMPARE(x->offset, y->offset);
    return HW_COMPARE(x->callee + 1, y->callee + 1) ?: HW_COMPARE(x->entry, y->entry);
}

// Builds agree on their probes, but only some inputs may have them.
static void keep_greater_probe(struct hw_yaml_call *kept, const struct hw_yaml_call *call)
{
    struct hw_yaml_probe own = hw_call_probe(kept), other = hw_call_probe(call);
    if (call->probe && (!kept->probe || hw_yaml_probe_compare(&other, &own) > 0))
        hw_call_set_probe(kept, call);
}

// A probe belongs to a site, and so to every call from there.
static void share_probes(struct hw_yaml_call *calls, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (calls[i].offset == calls[i - 1].offset)
            keep_greater_probe(&calls[i], &calls[i - 1]);
    for (size_t i = count; i-- > 1;)
        if (calls[i].offset == calls[i - 1].offset)
            keep_greater_probe(&calls[i - 1], &calls[i]);
}

// An item with no callee and no count gives way to a real call from its site.
static bool fold_call(struct hw_yaml_call *sum, const struct hw_yaml_call *call)
{
    if (sum->offset != call->offset)
        return false;
    if (sum->callee == HW_NONE && sum->entry == 0 && sum->count == 0 && sum->mispredicts == 0) {
        *sum = *call;
        return true;
    }
    if (compare_calls(sum, call) != 0)
        return false;
    hw_add(&sum->count, call->count);
    hw_add(&sum->mispredicts, call->mispredicts);
    return true;
}

static hw_error *add_calls(struct hw_merge *merge, struct hw_yaml_block *sum,
                           const struct hw_yaml_block *block)
{
    struct hw_merge_state *state = merge->state;
    state->calls.count = 0;
    HW_TRY(hw_vec_append(&state->calls, sum->calls, sum->call_count));
    HW_EACH_OF (call, block->calls, block->call_count) {
        HW_TRY(hw_vec_push(&state->calls, *call));
        struct hw_yaml_call *added = hw_vec_last(&state->calls);
        added->callee = call->callee == HW_NONE ? HW_NONE : state->funcs.at[call->callee];
        added->count = hw_merge_scale(state, call->count);
        added->mispredicts = hw_merge_scale(state, call->mispredicts);
    }
    hw_sort_short(state->calls.at, state->calls.count, compare_calls);
    share_probes(state->calls.at, state->calls.count);
    hw_fold(&state->calls, fold_call);
    return STORE(merge, sum->calls, sum->call_count, &state->calls);
}

// Probes describe the code, not the run: each is kept as often as any one input has it.
static hw_error *add_probes(struct hw_merge *merge, struct hw_yaml_block *sum,
                            const struct hw_yaml_block *block)
{
    struct hw_merge_state *state = merge->state;
    state->probes.count = 0;
    for (uint32_t i = 0, j = 0; i < sum->probe_count || j < block->probe_count;) {
        int order = (i == sum->probe_count) - (j == block->probe_count)
                        ?: hw_yaml_probe_compare(&sum->probes[i], &block->probes[j]);
        HW_TRY(hw_vec_push(&state->probes, order <= 0 ? sum->probes[i] : block->probes[j]));
        i += order <= 0;
        j += order >= 0;
    }
    return STORE(merge, sum->probes, sum->probe_count, &state->probes);
}

// Some writers leave out a block's hash or size, and tools differ in a few bits of the hash.
static hw_error *add_block(struct hw_merge *merge, struct hw_yaml_block *sum,
                           const struct hw_yaml_block *block)
{
    sum->insn_count = HW_MAX(sum->insn_count, block->insn_count);
    sum->hash = HW_MAX(sum->hash, block->hash);
    hw_add(&sum->entered, hw_merge_scale(merge->state, block->entered));
    hw_add(&sum->samples, hw_merge_scale(merge->state, block->samples));
    if (block->edge_count)
        HW_TRY(add_edges(merge, sum, block));
    if (block->call_count)
        HW_TRY(add_calls(merge, sum, block));
    return block->probe_count ? add_probes(merge, sum, block) : NULL;
}

static hw_error *add_blocks(struct hw_merge *merge, struct hw_yaml_func *sum,
                            const struct hw_yaml_func *yaml_func)
{
    struct hw_merge_state *state = merge->state;
    state->blocks.count = 0;
    uint32_t next = 0;
    HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count) {
        while (next < sum->block_count && sum->blocks[next].id <= block->id)
            HW_TRY(hw_vec_push(&state->blocks, sum->blocks[next++]));
        if (state->blocks.count == 0 || hw_vec_last(&state->blocks)->id != block->id)
            HW_TRY(hw_vec_push(&state->blocks, {.id = block->id}));
        HW_TRY(add_block(merge, hw_vec_last(&state->blocks), block));
    }
    while (next < sum->block_count)
        HW_TRY(hw_vec_push(&state->blocks, sum->blocks[next++]));
    return STORE(merge, sum->blocks, sum->block_count, &state->blocks);
}

static hw_error *different_builds(const struct hw_merge *merge, const char *stated_by,
                                  uint32_t func, const char *what)
{
    return hw_suggest(
        HW_REMEDY_REMAP,
        hw_fail(HW_ERR_MISMATCH, "%s and %s are of different builds: the %s of '%.200s' differs",
                stated_by, merge->state->name, what, hw_profile_name(&merge->profile, func)));
}

// A function for which its writer had no CFG has neither a hash nor blocks, and fits any.
static hw_error *agree_on_cfg(struct hw_merge *merge, struct hw_yaml_func *sum,
                              struct hw_yaml_func *yaml_func)
{
    const char **stated_by = &merge->state->origins.at[sum->func].cfg;
    if (yaml_func->hash == 0 && yaml_func->cfg_block_count == 0)
        return NULL;
    if (!*stated_by) {
        *stated_by = HW_NEED(hw_merge_input_name(merge->state));
        sum->hash = yaml_func->hash;
        sum->cfg_block_count = yaml_func->cfg_block_count;
    }
    if (sum->hash != yaml_func->hash)
        return different_builds(merge, *stated_by, sum->func, "hash");
    if (sum->cfg_block_count == yaml_func->cfg_block_count)
        return NULL;
    if (merge->profile.dfs_order || !hw_can_renumber(sum, yaml_func))
        return different_builds(merge, *stated_by, sum->func, "number of blocks");
    if (sum->cfg_block_count < yaml_func->cfg_block_count)
        return hw_renumber(yaml_func, sum, &merge->profile.arena);

    struct hw_yaml_func finer = *sum;
    HW_TRY(hw_renumber(&finer, yaml_func, &merge->profile.arena));
    sum->cfg_block_count = finer.cfg_block_count;
    sum->block_count = 0;
    bool is_scaled = merge->state->is_scaled;
    merge->state->is_scaled = false;
    hw_error *error = add_blocks(merge, sum, &finer);
    merge->state->is_scaled = is_scaled;
    return error;
}

static hw_error *agree_on_tree(struct hw_merge *merge, struct hw_yaml_func *sum,
                               const struct hw_yaml_func *yaml_func)
{
    const char **stated_by = &merge->state->origins.at[sum->func].tree;
    if (yaml_func->node_count == 0)
        return NULL;
    if (!*stated_by) {
        *stated_by = HW_NEED(hw_merge_input_name(merge->state));
        sum->nodes = HW_NEED(hw_arena_copy(&merge->profile.arena, yaml_func->nodes,
                                           yaml_func->node_count, sizeof *yaml_func->nodes));
        sum->node_count = yaml_func->node_count;
    }
    if (sum->node_count != yaml_func->node_count ||
        memcmp(sum->nodes, yaml_func->nodes, sum->node_count * sizeof *sum->nodes) != 0)
        return different_builds(merge, *stated_by, sum->func, "inline tree");
    return NULL;
}

// Gives each name of the input a function in the result.
static hw_error *map_funcs(struct hw_merge *merge, const struct hw_profile *input)
{
    struct hw_profile *result = &merge->profile;
    HW_TRY(hw_merge_records(merge, input));
    while (result->yaml_funcs.count < result->funcs.items.count)
        HW_TRY(hw_vec_push(&result->yaml_funcs, {.func = (uint32_t)result->yaml_funcs.count}));
    return hw_vec_resize(&merge->state->origins, result->yaml_funcs.count);
}

hw_error *hw_merge_yaml(struct hw_merge *merge, const struct hw_profile *input)
{
    struct hw_merge_state *state = merge->state;
    HW_TRY(map_funcs(merge, input));
    HW_EACH (yaml_func, &input->yaml_funcs) {
        struct hw_yaml_func *sum = &merge->profile.yaml_funcs.at[state->funcs.at[yaml_func->func]];
        struct hw_yaml_func listed = *yaml_func;
        HW_TRY(agree_on_cfg(merge, sum, &listed));
        HW_TRY(agree_on_tree(merge, sum, yaml_func));
        hw_add(&sum->entered, hw_merge_scale(state, yaml_func->entered));
        hw_add(&sum->entered_from_outside, hw_merge_scale(state, yaml_func->entered_from_outside));
        HW_TRY(add_blocks(merge, sum, &listed));
    }
    return NULL;
}

// As BOLT lists them: the edge to the next block, which is the fall-through, goes last.
static void order_edges(struct hw_yaml_block *block)
{
    for (uint32_t i = 1; i < block->edge_count; i++) {
        struct hw_yaml_edge before = block->edges[i - 1];
        if (before.target == block->id + 1) {
            block->edges[i - 1] = block->edges[i];
            block->edges[i] = before;
        }
    }
}

// `yaml_funcs` are in the order of `ranks`, which stand in for the callees while these are sorted.
static void order_calls(struct hw_yaml_block *block, const uint32_t *ranks,
                        const struct hw_yaml_func *yaml_funcs)
{
    HW_EACH_OF (call, block->calls, block->call_count)
        if (call->callee != HW_NONE)
            call->callee = ranks[call->callee];
    hw_sort_short(block->calls, block->call_count, compare_calls);
    HW_EACH_OF (call, block->calls, block->call_count)
        if (call->callee != HW_NONE)
            call->callee = yaml_funcs[call->callee - 1].func;
}

// Inputs may number their functions in any way, so the result numbers them afresh, by name.
hw_error *hw_merge_order_yaml(struct hw_profile *result)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec ranks = {0};
    HW_TRY(hw_profile_rank_names(result, &ranks));
    HW_EACH (yaml_func, &result->yaml_funcs)
        yaml_func->number = ranks.at[yaml_func->func];
    HW_TRY(hw_sort_by(&result->yaml_funcs, number));
    HW_EACH (yaml_func, &result->yaml_funcs) {
        HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count) {
            order_edges(block);
            order_calls(block, ranks.at, result->yaml_funcs.at);
        }
    }
    return hw_profile_sort(result);
}
