// The compiler has already guessed, and its layout shows what: the likely successor comes next,
// loops branch back, and what is rare lies far away. Beyond that, no path is likely that can only
// end in a trap, an exception or a cold fragment.
#include "counts/infer/predict.h"

#include "counts/infer/calls.h"

static bool never_returns(const char *name)
{
    static const char *const exact[] = {"abort", "exit", "_exit", "__stack_chk_fail"};
    static const char *const prefixes[] = {
        "__assert",       "__cxa_throw",  "__cxa_rethrow", "_Unwind_Resume",
        "_ZSt9terminate", "__libc_fatal", "__chk_fail",    "__cxa_allocate_exception",
    };
    if (hw_starts_with(name, "_ZN")) // most names in a large program
        return hw_starts_with(name, "_ZN4core9panicking");
    size_t size = strcspn(name, "@");
    HW_EACH_OF (known, exact, HW_COUNT(exact))
        if (size == strlen(*known) && memcmp(name, *known, size) == 0)
            return true;
    HW_EACH_OF (prefix, prefixes, HW_COUNT(prefixes))
        if (hw_starts_with(name, *prefix))
            return true;
    return hw_starts_with(name, "_ZSt") && strstr(name, "__throw_");
}

enum outcome {
    ORDINARY,
    RARELY_LEAVES, // by a conditional jump to a cold fragment
    DEAD_END,
};

static void find_dead_ends(const struct hw_binary *binary, const struct hw_cfg *cfg,
                           uint8_t *outcomes)
{
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        if (block->exit == HW_EXIT_TRAP || (block->exit == HW_EXIT_FALL && !block->edge_count))
            outcomes[i] = DEAD_END;
    }
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        uint32_t id = hw_site_callee(binary, site);
        if (id == HW_NONE || outcomes[site->block] == DEAD_END)
            continue;
        if (binary->funcs.at[id].parent != HW_NONE || never_returns(binary->funcs.at[id].name))
            outcomes[site->block] = hw_site_is_conditional(cfg, site) ? RARELY_LEAVES : DEAD_END;
    }
}

static void spread_dead_ends(const struct hw_cfg *cfg, uint8_t *outcomes)
{
    for (uint32_t i = cfg->block_count; i-- > 0;) {
        const struct hw_block *block = &cfg->blocks[i];
        bool has_way_on = block->edge_count == 0 || block->exit == HW_EXIT_BRANCH_TAIL_CALL;
        HW_EACH_OF (target, cfg->edges + block->first_edge, block->edge_count)
            has_way_on |= outcomes[*target] != DEAD_END;
        if (!has_way_on)
            outcomes[i] = DEAD_END;
    }
}

// Measured on programs built by GCC and Clang, for x86-64 and AArch64.
static float taken_prob(uint32_t from, uint32_t to)
{
    if (to == from)
        return 0.8f;
    if (to < from)
        return from - to < 8 ? 0.55f : 0.42f;
    if (to - from <= 2)
        return 0.45f;
    return to - from < 20 ? 0.35f : 0.25f;
}

static void predict_block(const struct hw_cfg *cfg, uint32_t id, const uint8_t *outcomes,
                          float *probs)
{
    const struct hw_block *block = &cfg->blocks[id];
    const uint32_t *targets = cfg->edges + block->first_edge;
    bool is_branch = block->edge_count == 2 && block->exit != HW_EXIT_TABLE;
    float sum = 0;
    for (uint32_t i = 0; i < block->edge_count; i++) {
        probs[i] = !is_branch ? 1 : i == 0 ? taken_prob(id, targets[0]) : 1 - sum;
        if (outcomes[targets[i]] == DEAD_END)
            probs[i] *= HW_PROB_REMOTE;
        sum += probs[i];
    }
    if (block->exit == HW_EXIT_BRANCH_TAIL_CALL)
        sum += outcomes[id] == RARELY_LEAVES ? HW_PROB_REMOTE : 0.4f;
    for (uint32_t i = 0; i < block->edge_count; i++)
        probs[i] /= sum;
}

hw_error *hw_predict_edges(const struct hw_binary *binary, const struct hw_cfg *cfg,
                           struct hw_arena *arena, float **probs)
{
    uint8_t *outcomes = HW_NEED(hw_arena_new(arena, uint8_t, cfg->block_count));
    *probs = HW_NEED(hw_arena_new(arena, float, cfg->edge_count));
    find_dead_ends(binary, cfg, outcomes);
    spread_dead_ends(cfg, outcomes);
    for (uint32_t i = 0; i < cfg->block_count; i++)
        predict_block(cfg, i, outcomes, *probs + cfg->blocks[i].first_edge);
    return NULL;
}

// Each sweep lets the loops turn once more.
hw_error *hw_predict_runs(const struct hw_cfg *cfg, const float *probs, struct hw_arena *arena,
                          double **runs)
{
    enum { MAX_SWEEPS = 12 };
    double *pending = HW_NEED(hw_arena_new(arena, double, cfg->block_count));
    *runs = HW_NEED(hw_arena_new(arena, double, cfg->block_count));
    pending[0] = 1;
    for (int sweep = 0; sweep < MAX_SWEEPS; sweep++)
        for (uint32_t i = 0; i < cfg->block_count; i++) {
            const struct hw_block *block = &cfg->blocks[i];
            double amount = pending[i];
            pending[i] = 0;
            (*runs)[i] += amount;
            for (uint32_t e = block->first_edge;
                 amount && e < block->first_edge + block->edge_count; e++)
                pending[cfg->edges[e]] += amount * probs[e];
        }
    return NULL;
}
