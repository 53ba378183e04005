// Shapes from a binary's code and from YAML.
#include "remap/shape.h"

#include "remap/odds.h"

hw_error *hw_code_view_add(struct hw_code_view *view, const hw_u32_vec *funcs,
                           const struct hw_env *env)
{
    bool has_new = false;
    HW_EACH (func, funcs)
        has_new |= !view->cfgs->by_func[*func];
    if (has_new)
        hw_stage_done(env, "choose functions to decode");
    HW_TRY(hw_cfgs_build(view->cfgs, funcs->at, funcs->count, env));
    HW_TRY(hw_hashes_compute(&view->hashes, view->cfgs, funcs->at, funcs->count, env));
    if (has_new)
        hw_stage_done(env, "hash the blocks");
    return NULL;
}

void hw_code_view_free(struct hw_code_view *view)
{
    hw_hashes_free(&view->hashes);
    hw_probes_close(view->probes);
}

// A probe has two keys. One names it with the whole chain of inlined calls that leads to it, and
// the other holds whatever that chain is. Both include the checksum of its source function, whose
// probes are numbered anew when it changes.
enum { KEYS_PER_PROBE = 2 };

static uint64_t mix(uint64_t a, uint64_t b, uint64_t c)
{
    return hw_hash((uint64_t[]){a, b, c}, 3 * sizeof a);
}

static hw_error *find_paths(const struct hw_inline_node *tree, size_t count, struct hw_arena *arena,
                            uint64_t **paths)
{
    *paths = HW_NEED(hw_arena_new(arena, uint64_t, count)); // the root's is 0: it may be renamed
    for (size_t i = 1; i < count; i++)
        (*paths)[i] = mix((*paths)[tree[i].parent], tree[i].guid, tree[i].call_site);
    return NULL;
}

static void add_probe(struct hw_shape_block *block, const struct hw_inline_node *node,
                      uint64_t path, uint32_t index)
{
    block->probes[block->probe_count++] = (uint32_t)mix(path, node->checksum, index);
    block->probes[block->probe_count++] = (uint32_t)mix(node->guid, node->checksum, index);
}

static hw_error *add_code_probes(const struct hw_code_view *view, const struct hw_cfg *cfg,
                                 struct hw_arena *arena, struct hw_shape *shape)
{
    HW_SCOPED(hw_func_probes_free) struct hw_func_probes probes = {0};
    HW_TRY(hw_probes_decode(view->probes, &cfg->func, 1, &probes));
    uint64_t *paths;
    HW_TRY(find_paths(probes.tree.at, probes.tree.count, arena, &paths));
    uint32_t *keys = HW_NEED(hw_arena_new(arena, uint32_t, KEYS_PER_PROBE * probes.sites.count));

    uint64_t start = view->cfgs->binary->funcs.at[cfg->func].address;
    HW_EACH (site, &probes.sites) {
        uint32_t id = hw_block_at(cfg, site->address - start);
        if (id == HW_NONE || site->kind != HW_PROBE_BLOCK)
            continue;
        if (!shape->blocks[id].probes)
            shape->blocks[id].probes = keys;
        add_probe(&shape->blocks[id], &probes.tree.at[site->node], paths[site->node], site->index);
        keys += KEYS_PER_PROBE;
    }
    return NULL;
}

hw_error *hw_shape_from_code(const struct hw_code_view *view, uint32_t func, struct hw_arena *arena,
                             struct hw_shape *shape)
{
    const struct hw_binary *binary = view->cfgs->binary;
    const struct hw_cfg *cfg = view->cfgs->by_func[func];
    *shape = (struct hw_shape){
        .blocks = HW_NEED(hw_arena_new(arena, struct hw_shape_block, cfg->block_count)),
        .block_count = cfg->block_count,
        .position_count = cfg->block_count,
        .size = binary->funcs.at[func].size,
    };
    if (!cfg->block_count)
        return NULL;

    float *odds;
    HW_TRY(hw_guess_odds(binary, cfg, arena, &odds));
    struct hw_shape_edge *edges =
        HW_NEED(hw_arena_new(arena, struct hw_shape_edge, cfg->edge_count));
    for (uint32_t i = 0; i < cfg->edge_count; i++)
        edges[i] = (struct hw_shape_edge){cfg->edges[i], odds[i]};

    struct hw_shape_call *calls =
        HW_NEED(hw_arena_new(arena, struct hw_shape_call, cfg->site_count));
    for (uint32_t i = 0, site = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        uint32_t first_site = site;
        for (; site < cfg->site_count && cfg->sites[site].block == i; site++)
            calls[site] = (struct hw_shape_call){cfg->sites[site].offset - block->offset,
                                                 hw_site_callee(binary, &cfg->sites[site]), 1};
        shape->blocks[i] = (struct hw_shape_block){
            .func = func,
            .id = i,
            .position = i,
            .size = block->size,
            .insn_count = block->insn_count,
            .edge_count = block->edge_count,
            .call_count = site - first_site,
            .edges = edges + block->first_edge,
            .calls = calls + first_site,
            .hash = view->hashes.by_func[func].blocks[i],
            .is_entry = block->is_entry || block->is_landing_pad,
        };
    }
    return view->probes ? add_code_probes(view, cfg, arena, shape) : NULL;
}

static uint32_t callee_name(const uint32_t *name_of, uint32_t func)
{
    return func == HW_NONE ? HW_NONE : name_of[func];
}

// Gives each site the calls that were counted there. A site without any stays, with odds of 0.
static void add_call_counts(struct hw_shape *shape, const struct hw_func_counts *counts,
                            const uint32_t *name_of, struct hw_shape_call *calls)
{
    uint32_t next = 0;
    HW_EACH_OF (block, shape->blocks, shape->block_count) {
        struct hw_shape_call *first = calls;
        HW_EACH_OF (site, block->calls, block->call_count) {
            uint32_t offset = counts->cfg->blocks[block->id].offset + site->offset;
            while (next < counts->call_count && counts->calls[next].offset < offset)
                next++;
            if (next == counts->call_count || counts->calls[next].offset > offset)
                *calls++ = (struct hw_shape_call){site->offset, callee_name(name_of, site->callee)};
            for (; next < counts->call_count && counts->calls[next].offset == offset; next++) {
                const struct hw_call_count *call = &counts->calls[next];
                *calls++ = (struct hw_shape_call){site->offset, callee_name(name_of, call->callee),
                                                  (float)call->count, (float)call->mispredicts};
            }
        }
        block->calls = first;
        block->call_count = (uint32_t)(calls - first);
    }
}

hw_error *hw_shape_add_counts(struct hw_shape *shape, const struct hw_func_counts *counts,
                              const uint32_t *name_of, struct hw_arena *arena)
{
    const struct hw_cfg *cfg = counts->cfg;
    const struct hw_edge_count *count = counts->edges;
    HW_EACH_OF (block, shape->blocks, shape->block_count) {
        const struct hw_block_count *own = &counts->blocks[block->id];
        block->func = name_of[counts->func];
        block->entered = (double)own->entered + (double)own->caught;
        block->runs = (double)own->samples;
        HW_EACH_OF (edge, block->edges, block->edge_count) {
            edge->odds = (float)count->count;
            edge->mispredict_rate = (float)count++->mispredicts;
        }
    }
    size_t most_calls = cfg->site_count + counts->call_count;
    add_call_counts(shape, counts, name_of,
                    HW_NEED(hw_arena_new(arena, struct hw_shape_call, most_calls)));
    return hw_shape_normalize(shape, arena);
}

static hw_error *copy_outline_block(const struct hw_outline *outline,
                                    const struct hw_outline_block *from, const uint64_t *paths,
                                    struct hw_arena *arena, struct hw_shape_block *block)
{
    block->edges = HW_NEED(hw_arena_new(arena, struct hw_shape_edge, from->edge_count));
    block->calls = HW_NEED(hw_arena_new(arena, struct hw_shape_call, from->call_count));
    block->probes = HW_NEED(hw_arena_new(arena, uint32_t, KEYS_PER_PROBE * from->probe_count));
    HW_EACH_OF (edge, from->edges, from->edge_count) {
        size_t rank = hw_rank(outline->blocks, outline->block_count, id, edge->target);
        bool is_listed = rank > 0 && outline->blocks[rank - 1].id == edge->target;
        block->edges[block->edge_count++] = (struct hw_shape_edge){
            is_listed ? (uint32_t)rank - 1 : HW_NONE, (float)edge->count, (float)edge->mispredicts};
    }
    HW_EACH_OF (call, from->calls, from->call_count)
        if (call->count)
            block->calls[block->call_count++] = (struct hw_shape_call){
                call->offset, call->callee, (float)call->count, (float)call->mispredicts};
    HW_EACH_OF (probe, from->probes, from->probe_count)
        if (probe->kind == HW_PROBE_BLOCK && probe->node < outline->node_count)
            add_probe(block, &outline->nodes[probe->node], paths[probe->node], probe->index);
    return NULL;
}

// YAML gives no sizes, but a block's hash holds the low bits of its offset.
static void measure_outline(struct hw_shape *shape, bool is_depth_first)
{
    enum { USUAL_BLOCK_SIZE = 20 };
    uint64_t offset = 0, position = 0;
    for (uint32_t i = 1; i < shape->block_count && !is_depth_first; i++) {
        struct hw_shape_block *before = &shape->blocks[i - 1], *block = before + 1;
        if (!before->hash || !block->hash)
            break;
        uint16_t distance = (uint16_t)(block->hash - before->hash);
        if (block->position == before->position + 1)
            before->size = distance;
        offset += distance;
        position = block->position;
    }
    shape->size = (uint32_t)(offset + (shape->position_count - position) * USUAL_BLOCK_SIZE);
}

hw_error *hw_shape_from_outline(const struct hw_profile *profile, const struct hw_outline *outline,
                                struct hw_arena *arena, struct hw_shape *shape)
{
    *shape = (struct hw_shape){
        .blocks = HW_NEED(hw_arena_new(arena, struct hw_shape_block, outline->block_count)),
        .block_count = outline->block_count,
        .position_count = HW_MAX(outline->cfg_block_count, outline->block_count),
        .has_samples = profile->kind == HW_PROFILE_SAMPLES,
    };
    uint64_t *paths;
    HW_TRY(find_paths(outline->nodes, outline->node_count, arena, &paths));
    for (uint32_t i = 0; i < outline->block_count; i++) {
        const struct hw_outline_block *block = &outline->blocks[i];
        shape->blocks[i] = (struct hw_shape_block){
            .func = outline->func,
            .id = block->id,
            .position = HW_MIN(block->id, shape->position_count - 1),
            .insn_count = block->insn_count,
            .hash = profile->has_std_hashes ? 0 : block->hash,
            .runs = (double)block->samples,
            .entered = (double)HW_MAX(block->entered, block->id == 0 ? outline->entered : 0),
            .is_entry = block->id == 0 || block->entered,
        };
        HW_TRY(copy_outline_block(outline, block, paths, arena, &shape->blocks[i]));
    }
    measure_outline(shape, profile->dfs_order);
    return hw_shape_normalize(shape, arena);
}

// Only a call can keep a block from reaching its end, so any other shortfall is sampling noise.
static void normalize_block(struct hw_shape_block *block, double inflow)
{
    double outflow = 0, most_calls = 0;
    HW_EACH_OF (edge, block->edges, block->edge_count)
        outflow += edge->odds;
    HW_EACH_OF (call, block->calls, block->call_count)
        most_calls = HW_MAX(most_calls, call->odds);
    block->runs = outflow;
    if (!outflow || most_calls)
        block->runs = HW_MAX(outflow, HW_MAX(inflow + block->entered, most_calls));
    if (!inflow)
        block->entered = block->runs;

    HW_EACH_OF (edge, block->edges, block->edge_count)
        if (edge->odds) {
            edge->mispredict_rate /= edge->odds;
            edge->odds = (float)(edge->odds / block->runs);
        }
    HW_EACH_OF (call, block->calls, block->call_count)
        if (call->odds) {
            call->mispredict_rate /= call->odds;
            call->odds = (float)(call->odds / block->runs);
        }
}

hw_error *hw_shape_normalize(struct hw_shape *shape, struct hw_arena *arena)
{
    double *inflows = HW_NEED(hw_arena_new(arena, double, shape->block_count));
    HW_EACH_OF (block, shape->blocks, shape->block_count)
        HW_EACH_OF (edge, block->edges, block->edge_count)
            if (edge->target == HW_NONE || shape->has_samples)
                edge->odds = 0;
            else
                inflows[edge->target] += edge->odds;
    for (uint32_t i = 0; i < shape->block_count; i++)
        if (shape->has_samples)
            shape->blocks[i].entered = shape->blocks[i].runs;
        else
            normalize_block(&shape->blocks[i], inflows[i]);
    return NULL;
}

double hw_shape_weight(const struct hw_shape *shape)
{
    double weight = 0;
    HW_EACH_OF (block, shape->blocks, shape->block_count)
        weight += block->runs;
    return weight;
}
