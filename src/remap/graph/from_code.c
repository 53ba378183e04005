// Graphs from a binary: a new function's with predicted probabilities, an old one's with its
// counts.
#include "counts/infer/calls.h"
#include "counts/infer/predict.h"
#include "remap/graph/probe_keys.h"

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

static hw_error *add_code_probes(const struct hw_code_view *view, const struct hw_cfg *cfg,
                                 struct hw_arena *arena, struct hw_graph *graph)
{
    HW_SCOPED(hw_func_probes_free) struct hw_func_probes probes = {0};
    HW_TRY(hw_probes_decode(view->probes, &cfg->func, 1, &probes));
    uint64_t *paths;
    HW_TRY(hw_hash_inline_paths(probes.tree.at, probes.tree.count, arena, &paths));
    uint32_t *keys = HW_NEED(hw_arena_new(arena, uint32_t, HW_KEYS_PER_PROBE * probes.sites.count));

    uint64_t start = view->cfgs->binary->funcs.at[cfg->func].address;
    HW_EACH (site, &probes.sites) {
        uint32_t id = hw_block_at(cfg, site->address - start);
        if (id == HW_NONE || site->kind != HW_PROBE_BLOCK)
            continue;
        if (!graph->blocks[id].probes)
            graph->blocks[id].probes = keys;
        hw_add_probe_keys(&graph->blocks[id], &probes.tree.at[site->node], paths[site->node],
                          site->index);
        keys += HW_KEYS_PER_PROBE;
    }
    return NULL;
}

hw_error *hw_graph_from_code(const struct hw_code_view *view, uint32_t func, struct hw_arena *arena,
                             struct hw_graph *graph)
{
    const struct hw_binary *binary = view->cfgs->binary;
    const struct hw_cfg *cfg = view->cfgs->by_func[func];
    *graph = (struct hw_graph){
        .blocks = HW_NEED(hw_arena_new(arena, struct hw_graph_block, cfg->block_count)),
        .block_count = cfg->block_count,
        .position_count = cfg->block_count,
        .size = binary->funcs.at[func].size,
    };
    if (!cfg->block_count)
        return NULL;

    float *probs;
    HW_TRY(hw_predict_edges(binary, cfg, arena, &probs));
    struct hw_graph_edge *edges =
        HW_NEED(hw_arena_new(arena, struct hw_graph_edge, cfg->edge_count));
    for (uint32_t i = 0; i < cfg->edge_count; i++)
        edges[i] = (struct hw_graph_edge){cfg->edges[i], probs[i]};

    struct hw_graph_call *calls =
        HW_NEED(hw_arena_new(arena, struct hw_graph_call, cfg->site_count));
    for (uint32_t i = 0, site = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        uint32_t first_site = site;
        for (; site < cfg->site_count && cfg->sites[site].block == i; site++)
            calls[site] = (struct hw_graph_call){cfg->sites[site].offset - block->offset,
                                                 hw_site_callee(binary, &cfg->sites[site]), 1};
        graph->blocks[i] = (struct hw_graph_block){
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
            .is_entry = block->is_entry || block->is_landing_pad || block->is_address_taken,
        };
    }
    return view->probes ? add_code_probes(view, cfg, arena, graph) : NULL;
}

static uint32_t callee_name(const uint32_t *name_of, uint32_t func)
{
    return func == HW_NONE ? HW_NONE : name_of[func];
}

// Gives each site the calls that were counted there. A site without any stays, with a probability
// of 0.
static void add_call_counts(struct hw_graph *graph, const struct hw_func_counts *counts,
                            const uint32_t *name_of, struct hw_graph_call *calls)
{
    uint32_t next = 0;
    HW_EACH_OF (block, graph->blocks, graph->block_count) {
        struct hw_graph_call *first = calls;
        HW_EACH_OF (site, block->calls, block->call_count) {
            uint32_t offset = counts->cfg->blocks[block->id].offset + site->offset;
            while (next < counts->call_count && counts->calls[next].offset < offset)
                next++;
            if (next == counts->call_count || counts->calls[next].offset > offset)
                *calls++ = (struct hw_graph_call){site->offset, callee_name(name_of, site->callee)};
            for (; next < counts->call_count && counts->calls[next].offset == offset; next++) {
                const struct hw_call_count *call = &counts->calls[next];
                *calls++ = (struct hw_graph_call){site->offset, callee_name(name_of, call->callee),
                                                  (float)call->count, (float)call->mispredicts};
            }
        }
        block->calls = first;
        block->call_count = (uint32_t)(calls - first);
    }
}

hw_error *hw_graph_add_counts(struct hw_graph *graph, const struct hw_func_counts *counts,
                              const uint32_t *name_of, struct hw_arena *arena)
{
    const struct hw_cfg *cfg = counts->cfg;
    const struct hw_edge_count *count = counts->edges;
    HW_EACH_OF (block, graph->blocks, graph->block_count) {
        const struct hw_block_count *own = &counts->blocks[block->id];
        block->func = name_of[counts->func];
        block->entered = (double)own->entered + (double)own->caught;
        block->runs = (double)own->samples;
        HW_EACH_OF (edge, block->edges, block->edge_count) {
            edge->prob = (float)count->count;
            edge->mispredict_rate = (float)count++->mispredicts;
        }
    }
    size_t most_calls = cfg->site_count + counts->call_count;
    add_call_counts(graph, counts, name_of,
                    HW_NEED(hw_arena_new(arena, struct hw_graph_call, most_calls)));
    return hw_graph_normalize(graph, arena);
}
