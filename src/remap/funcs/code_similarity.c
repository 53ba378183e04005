// Whether two functions have the same code, short of aligning them. A function is a set of
// features: its blocks, each with its length or its successors, and the names of its callees.
// Any large function has the common ones, so only what is found beyond chance counts.
#include "remap/state.h"

#include "base/bits.h"
#include "counts/infer/calls.h"

#include <math.h>

enum { FEATURE_BITS = 16, FEATURES = 1 << FEATURE_BITS };
enum feature_kind { WITH_LENGTH, WITH_SUCCESSORS, CALLEE, KINDS };

static size_t feature(enum feature_kind kind, uint32_t value)
{
    return ((uint64_t)value * KINDS + kind) * 0x9e3779b97f4a7c15 >> (64 - FEATURE_BITS);
}

static size_t block_feature(enum feature_kind kind, uint64_t hash, uint32_t insn_count)
{
    struct hw_block_hash fields = hw_block_hash_fields(hash);
    return feature(kind, fields.mnemonics | (kind == WITH_LENGTH ? insn_count : fields.successors)
                                                << 16);
}

// The targets of an indirect call are not in the code.
static bool names_callee(const struct hw_graph_call *call)
{
    return call->callee != HW_NONE && (call->prob > 0.9f || !call->prob);
}

static size_t callee_feature(const struct hw_remapping *remapping, const struct hw_graph_call *call)
{
    return feature(CALLEE, remapping->olds[call->callee].sketch.base);
}

// A feature's rate is the share of the old blocks that have it, besides the one in question.
hw_error *hw_count_features(struct hw_remapping *remapping)
{
    float *rates = HW_NEED(hw_arena_new(&remapping->arena, float, FEATURES)), blocks = 1000;
    HW_EACH_OF (old, remapping->olds, remapping->old_count)
        HW_EACH_OF (block, old->graph.blocks, old->graph.block_count) {
            blocks++;
            for (enum feature_kind kind = WITH_LENGTH; block->hash && kind < CALLEE; kind++)
                rates[block_feature(kind, block->hash, block->insn_count)]++;
            HW_EACH_OF (call, block->calls, block->call_count)
                if (names_callee(call))
                    rates[callee_feature(remapping, call)]++;
        }
    HW_EACH_OF (rate, rates, FEATURES)
        *rate = HW_MAX(*rate - 1, 0) / blocks;
    remapping->feature_rates = rates;
    return NULL;
}

struct comparison {
    uint64_t present[FEATURES / 64];
    const float *rates;
    float block_count;
    float found, sought; // both beyond chance
};

static void seek(struct comparison *comparison, size_t wanted, float weight)
{
    float expected = comparison->rates[wanted] * comparison->block_count;
    float chance = expected / (1 + expected);
    comparison->found += weight * ((float)hw_bit(comparison->present, wanted) - chance);
    comparison->sought += weight * (1 - chance);
}

float hw_code_similarity(const struct hw_remapping *remapping, uint32_t old, uint32_t new)
{
    const struct hw_graph *graph = &remapping->olds[old].graph;
    const struct hw_cfg *cfg = remapping->code.cfgs->by_func[new];
    const struct hw_func_hashes *hashes = &remapping->code.hashes.by_func[new];
    if (!cfg->block_count || !graph->block_count)
        return 0;
    if (remapping->olds[old].hash == hashes->function)
        return 1;

    struct comparison comparison = {
        .rates = remapping->feature_rates, .block_count = (float)cfg->block_count, .sought = 1};
    for (uint32_t i = 0; i < cfg->block_count; i++)
        for (enum feature_kind kind = WITH_LENGTH; kind < CALLEE; kind++)
            hw_bit_set(comparison.present,
                       block_feature(kind, hashes->blocks[i], cfg->blocks[i].insn_count));
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        uint32_t callee = hw_site_callee(remapping->binary, site);
        if (callee != HW_NONE)
            hw_bit_set(comparison.present, feature(CALLEE, remapping->sketches[callee].base));
    }
    HW_EACH_OF (block, graph->blocks, graph->block_count) {
        for (enum feature_kind kind = WITH_LENGTH; block->hash && kind < CALLEE; kind++)
            seek(&comparison, block_feature(kind, block->hash, block->insn_count), 1);
        HW_EACH_OF (call, block->calls, block->call_count)
            if (names_callee(call))
                seek(&comparison, callee_feature(remapping, call), 2);
    }
    float sizes[2] = {(float)cfg->block_count, (float)graph->position_count};
    float ratio = HW_MIN(sizes[0], sizes[1]) / HW_MAX(sizes[0], sizes[1]);
    return (0.1f + 0.9f * sqrtf(HW_MAX(comparison.found, 0) / comparison.sought)) * sqrtf(ratio);
}
